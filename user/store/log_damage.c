#include "store/log_damage.h"

#include <fcntl.h>
#include <string.h>

#include "store/database.h"

/* From SQLite's file format. The fields are big-endian, and what is summed is in the writer's own order. */
struct log_header {
    uint32_t words[4];
    uint32_t salt[2];
    uint32_t sums[2];
};

struct log_frame {
    uint32_t page_number;
    uint32_t pages_after_commit; /* 0 unless it ends a transaction */
    uint32_t salt[2];
    uint32_t sums[2]; /* they go on from those of the frame before */
    uint32_t page[DATABASE_PAGE_BYTES / sizeof(uint32_t)];
};

static void add_words(uint32_t sums[2], const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += 2 * sizeof(uint32_t)) {
        uint32_t pair[2];
        memcpy(pair, (const char *)bytes + at, sizeof(pair));
        sums[0] += pair[0] + sums[1];
        sums[1] += pair[1] + sums[0];
    }
}

/* Leaves the stored ones in `sums`. */
static bool check_sums(uint32_t sums[2], const uint32_t stored[2])
{
    bool match = sums[0] == GUINT32_FROM_BE(stored[0]) && sums[1] == GUINT32_FROM_BE(stored[1]);
    sums[0] = GUINT32_FROM_BE(stored[0]);
    sums[1] = GUINT32_FROM_BE(stored[1]);
    return match;
}

/* The offset of the first bad part, or -1. It counts only if a commit from there on has a frame that follows
 * from it, since the writer begins no transaction until the last is on the disk. Frames with another salt are
 * left from before the log was last emptied. */
static off_t find_damage(int fd)
{
    struct log_header header;
    if (pread(fd, &header, sizeof(header), 0) != sizeof(header))
        return -1;
    uint32_t sums[2] = {0};
    add_words(sums, &header, offsetof(struct log_header, sums));
    bool has_header = check_sums(sums, header.sums), follows_lost_commit = false;
    off_t bad_offset = has_header ? -1 : 0;
    struct log_frame frame;
    for (off_t at = sizeof(header); pread(fd, &frame, sizeof(frame), at) == sizeof(frame);
         at += (off_t)sizeof(frame)) {
        add_words(sums, &frame, offsetof(struct log_frame, salt));
        add_words(sums, frame.page, sizeof(frame.page));
        bool is_sound = check_sums(sums, frame.sums) &&
                        (!has_header || memcmp(frame.salt, header.salt, sizeof(header.salt)) == 0);
        if (is_sound && follows_lost_commit)
            return bad_offset;
        if (!is_sound && bad_offset < 0)
            bad_offset = at;
        follows_lost_commit = bad_offset >= 0 && frame.pages_after_commit;
    }
    return -1;
}

/* A writer can overtake one pass, but has then mended the place where that found the log's end. */
bool log_is_damaged(const char *directory)
{
    g_autofree char *path = g_build_filename(directory, DATABASE_FILE "-wal", NULL);
    AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    off_t offset = fd < 0 ? -1 : find_damage(fd);
    return offset >= 0 && find_damage(fd) == offset;
}
