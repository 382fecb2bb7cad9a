/* Each byte of the file is read once as it arrives, and leaves behind only the range of addresses of the
 * block that it is in. An address that is wanted later is sought in the blocks that could hold it, newest
 * first, since a later line wins. */
#include "symbolize/perf_map.h"

#include <string.h>
#include <xxhash.h>

#include "symbolize/perf_map_file.h"
#include "symbolize/perf_map_lines.h"
#include "symbolize/perf_map_names.h"

#define BLOCK_BYTES ((size_t)128 << 10)
#define MAX_FILE_BYTES ((uint64_t)8 << 30)
/* Beyond this many addresses, those that the current round does not want are forgotten. */
#define REMEMBERED_ADDRESSES 16384
#define FINGERPRINT_BYTES 512

struct block {
    uint64_t offset;
    uint64_t size; /* whole lines */
    uint64_t low;
    uint64_t high;
};

struct wanted {
    uint64_t address;
    uint64_t line_offset; /* where the name was found, plus one; 0 when it is not from the present file */
    char *name;           /* a GRefString */
    bool is_new;          /* not sought in the blocks yet */
    bool is_in_round;
};

struct perf_map {
    struct perf_map_file file;
    GArray *wanted;  /* struct wanted, by address */
    GArray *pending; /* uint64_t: wanted since the last refresh */
    GArray *blocks;
    struct stat seen;
    uint64_t consumed_bytes;
    uint64_t fingerprint; /* of the first and the last bytes consumed */
    bool is_in_long_line;
    bool found;
};

static struct wanted *wanted_at(const struct perf_map *map, size_t index)
{
    return &g_array_index(map->wanted, struct wanted, index);
}

static void wanted_clear(void *wanted)
{
    g_clear_pointer(&((struct wanted *)wanted)->name, g_ref_string_release);
}

static uint64_t fingerprint(int fd, uint64_t size)
{
    char bytes[2][FINGERPRINT_BYTES] = {0};
    size_t count = MIN(size, FINGERPRINT_BYTES);
    if (pread(fd, bytes[0], count, 0) < 0 || pread(fd, bytes[1], count, (off_t)(size - count)) < 0)
        return 0;
    return XXH3_64bits(bytes, sizeof(bytes));
}

static void remember_file(struct perf_map *map, int fd, const struct stat *status)
{
    map->seen = *status;
    map->fingerprint = fingerprint(fd, map->consumed_bytes);
}

/* OpenJ9 appends to what an earlier process with its PID left, so that much is passed over for good. */
static bool skip_if_stale(struct perf_map *map, int fd, const struct stat *status)
{
    if (map->found || !perf_map_file_is_stale(&map->file, status))
        return false;
    map->consumed_bytes = (uint64_t)status->st_size;
    remember_file(map, fd, status);
    return true;
}

struct perf_map *perf_map_create(pid_t pid)
{
    struct perf_map *map = g_new0(struct perf_map, 1);
    map->wanted = g_array_new(FALSE, FALSE, sizeof(struct wanted));
    map->pending = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    map->blocks = g_array_new(FALSE, FALSE, sizeof(struct block));
    perf_map_file_init(&map->file, pid);
    struct stat status;
    AUTO_FD fd = perf_map_file_open(&map->file, &status);
    if (fd >= 0)
        skip_if_stale(map, fd, &status);
    return map;
}

void perf_map_destroy(struct perf_map *map)
{
    if (!map)
        return;
    perf_map_file_clear(&map->file);
    g_array_set_clear_func(map->wanted, wanted_clear);
    g_array_unref(map->wanted);
    g_array_unref(map->pending);
    g_array_unref(map->blocks);
    g_free(map);
}

bool perf_map_found(const struct perf_map *map)
{
    return map->found;
}

/* The index of the first wanted address that is not below this one. */
static size_t first_wanted_from(const struct perf_map *map, uint64_t address)
{
    size_t low = 0;
    for (size_t high = map->wanted->len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (wanted_at(map, middle)->address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct wanted *find_wanted(const struct perf_map *map, uint64_t address)
{
    size_t index = first_wanted_from(map, address);
    return index < map->wanted->len && wanted_at(map, index)->address == address ? wanted_at(map, index)
                                                                                 : NULL;
}

void perf_map_want(struct perf_map *map, uint64_t address)
{
    struct wanted *known = find_wanted(map, address);
    if (known)
        known->is_in_round = true;
    else
        g_array_append_val(map->pending, address);
}

static int compare_wanted(const void *left, const void *right)
{
    const struct wanted *a = left;
    const struct wanted *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static void admit_pending(struct perf_map *map)
{
    if (map->pending->len == 0)
        return;
    bool is_crowded = map->wanted->len > REMEMBERED_ADDRESSES;
    for (size_t i = 0; i < map->pending->len; i++) {
        struct wanted wanted = {g_array_index(map->pending, uint64_t, i), .is_new = true,
                                .is_in_round = true};
        g_array_append_val(map->wanted, wanted);
    }
    g_array_set_size(map->pending, 0);
    g_array_sort(map->wanted, compare_wanted);
    size_t kept = 0;
    for (size_t i = 0; i < map->wanted->len; i++) {
        struct wanted wanted = *wanted_at(map, i);
        if ((is_crowded && !wanted.is_in_round) ||
            (kept > 0 && wanted_at(map, kept - 1)->address == wanted.address)) {
            wanted_clear(&wanted);
            continue;
        }
        wanted.is_in_round = false;
        *wanted_at(map, kept++) = wanted;
    }
    g_array_set_size(map->wanted, (guint)kept);
}

static void apply_line(struct perf_map *map, const struct perf_map_line *line, uint64_t offset)
{
    g_autoptr(GRefString) name = NULL;
    for (size_t i = first_wanted_from(map, line->start); i < map->wanted->len; i++) {
        struct wanted *wanted = wanted_at(map, i);
        if (wanted->address >= line->end)
            return;
        if (wanted->line_offset > offset)
            continue;
        if (!name)
            name = g_ref_string_new_len(line->name, (gssize)line->name_length);
        wanted_clear(wanted);
        wanted->name = g_ref_string_acquire(name);
        wanted->line_offset = offset + 1;
    }
}

/* Names the wanted addresses that the block's text covers, and notes the block's range. */
static void apply_block(struct perf_map *map, struct block *block, const char *text)
{
    block->low = UINT64_MAX;
    block->high = 0;
    struct perf_map_line line;
    for (const char *at = text; perf_map_next_line(&at, text + block->size, &line);) {
        block->low = MIN(block->low, line.start);
        block->high = MAX(block->high, line.end);
        apply_line(map, &line, block->offset + (uint64_t)(line.name - text));
    }
}

static void keep_block(struct perf_map *map, struct block block)
{
    struct block *last =
        map->blocks->len ? &g_array_index(map->blocks, struct block, map->blocks->len - 1) : NULL;
    if (last && last->offset + last->size == block.offset && last->size + block.size <= BLOCK_BYTES)
        *last = (struct block){last->offset, last->size + block.size, MIN(last->low, block.low),
                               MAX(last->high, block.high)};
    else if (block.low < block.high)
        g_array_append_val(map->blocks, block);
}

/* Stops before a last line that has no line break yet, and passes over one that is longer than a block. */
static void read_new_lines(struct perf_map *map, int fd, uint64_t file_size, char *buffer)
{
    while (map->consumed_bytes < file_size) {
        ssize_t count = pread(fd, buffer, BLOCK_BYTES, (off_t)map->consumed_bytes);
        if (count <= 0)
            return;
        const char *end = (map->is_in_long_line ? memchr : memrchr)(buffer, '\n', (size_t)count);
        if (!end && (size_t)count < BLOCK_BYTES)
            return;
        struct block block = {.offset = map->consumed_bytes,
                              .size = end ? (uint64_t)(end + 1 - buffer) : BLOCK_BYTES};
        if (end && !map->is_in_long_line) {
            apply_block(map, &block, buffer);
            keep_block(map, block);
        }
        map->is_in_long_line = !end;
        map->consumed_bytes += block.size;
    }
}

static bool could_name_new_address(const struct perf_map *map, const struct block *block)
{
    for (size_t i = first_wanted_from(map, block->low); i < map->wanted->len; i++) {
        const struct wanted *wanted = wanted_at(map, i);
        if (wanted->address >= block->high)
            break;
        if (wanted->is_new && wanted->line_offset == 0)
            return true;
    }
    return false;
}

static void seek_new_addresses(struct perf_map *map, int fd, uint64_t before_offset, char *buffer)
{
    for (size_t i = map->blocks->len; i-- > 0;) {
        struct block block = g_array_index(map->blocks, struct block, i);
        if (block.offset < before_offset && could_name_new_address(map, &block) &&
            pread(fd, buffer, block.size, (off_t)block.offset) == (ssize_t)block.size)
            apply_block(map, &block, buffer);
    }
    for (size_t i = 0; i < map->wanted->len; i++)
        wanted_at(map, i)->is_new = false;
}

static bool was_rewritten(const struct perf_map *map, int fd, const struct stat *now)
{
    bool was_touched =
        now->st_mtim.tv_sec != map->seen.st_mtim.tv_sec || now->st_mtim.tv_nsec != map->seen.st_mtim.tv_nsec;
    return now->st_ino != map->seen.st_ino || now->st_dev != map->seen.st_dev ||
           now->st_size < map->seen.st_size || (was_touched && now->st_size == map->seen.st_size) ||
           fingerprint(fd, map->consumed_bytes) != map->fingerprint;
}

/* The old names stay until a line replaces them: the code that they describe may be what was sampled. */
static void start_over(struct perf_map *map)
{
    map->consumed_bytes = 0;
    map->is_in_long_line = false;
    g_array_set_size(map->blocks, 0);
    for (size_t i = 0; i < map->wanted->len; i++)
        wanted_at(map, i)->line_offset = 0;
}

void perf_map_refresh(struct perf_map *map)
{
    admit_pending(map);
    struct stat status;
    AUTO_FD fd = perf_map_file_open(&map->file, &status);
    if (fd < 0)
        return;
    if (skip_if_stale(map, fd, &status)) {
        perf_map_file_refuse(&map->file, "it is older than the process");
        return;
    }
    if ((uint64_t)status.st_size > MAX_FILE_BYTES) {
        perf_map_file_refuse(&map->file, "it is larger than 8 GiB");
        return;
    }
    if (was_rewritten(map, fd, &status))
        start_over(map);
    g_autofree char *buffer = g_malloc(BLOCK_BYTES);
    uint64_t known_bytes = map->consumed_bytes;
    read_new_lines(map, fd, (uint64_t)status.st_size, buffer);
    seek_new_addresses(map, fd, known_bytes, buffer);
    remember_file(map, fd, &status);
    map->found = true;
}

bool symbolize_perf_map(struct perf_map *map, struct profile *profile, uint64_t address, GArray *frames)
{
    const struct wanted *wanted = find_wanted(map, address);
    if (!wanted || !wanted->name)
        return false;
    perf_map_add_frames(profile, wanted->name, frames);
    return true;
}
