#include "capture/rings/sideband.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <time.h>

#include "base/reader.h"
#include "capture/kernel/perf_event.h"

struct sideband {
    int fd;
    struct perf_event_mmap_page *page;
    size_t mapped_bytes;
};

struct sideband *sideband_open(unsigned cpu, size_t buffer_bytes, bool eager)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
        .sample_id_all = 1,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .watermark = 1,
        .wakeup_watermark = eager ? 1 : (uint32_t)buffer_bytes / 4,
    };
    AUTO_FD fd = perf_event_open_cpu(&attributes, cpu);
    size_t mapped_bytes = buffer_bytes + (size_t)sysconf(_SC_PAGESIZE);
    void *page = fd < 0 ? MAP_FAILED : mmap(NULL, mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return NULL;
    return g_memdup2(&(struct sideband){fd_steal(&fd), page, mapped_bytes}, sizeof(struct sideband));
}

void sideband_destroy(struct sideband *sideband)
{
    if (!sideband)
        return;
    munmap(sideband->page, sideband->mapped_bytes);
    close(sideband->fd);
    g_free(sideband);
}

int sideband_fd(const struct sideband *sideband)
{
    return sideband->fd;
}

static void read_mapping(struct reader *body, struct mapping_report *report)
{
    report->start = reader_le(body, 8);
    report->end = report->start + reader_le(body, 8);
    report->file_offset = reader_le(body, 8);
    unsigned major = (unsigned)reader_le(body, 4), minor = (unsigned)reader_le(body, 4);
    report->file.device = makedev(major, minor);
    report->file.inode = reader_le(body, 8);
    reader_bytes(body, 8 + 4); /* the inode's generation, and the protection */
    report->shared = reader_le(body, 4) & MAP_SHARED;
}

/* False for what concerns only a thread or its name. */
static bool read_change(const struct perf_event_header *header, struct reader *body, struct change *change)
{
    change->pid = (pid_t)reader_le(body, 4);
    pid_t second_id = (pid_t)reader_le(body, 4);
    switch (header->type) {
    case PERF_RECORD_LOST:
        change->kind = CHANGE_LOST;
        return true;
    case PERF_RECORD_COMM:
        change->kind = CHANGE_EXEC;
        return change->pid && header->misc & PERF_RECORD_MISC_COMM_EXEC;
    case PERF_RECORD_MMAP2:
        change->kind = CHANGE_MAP;
        read_mapping(body, &change->report);
        return change->pid;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        change->kind = header->type == PERF_RECORD_FORK ? CHANGE_FORK : CHANGE_EXIT;
        change->parent_pid = second_id;
        return change->pid && (pid_t)reader_le(body, 4) == change->pid;
    default:
        return false;
    }
}

/* Every record ends with its time. */
static void parse_record(const uint8_t *record, const struct perf_event_header *header, GPtrArray *changes)
{
    struct change fields = {0};
    struct reader body =
        reader_over(record + sizeof(*header), header->size - sizeof(*header) - sizeof(uint64_t));
    if (!read_change(header, &body, &fields) || body.failed)
        return;
    const char *text = (const char *)body.data + body.position;
    size_t length =
        fields.kind == CHANGE_EXEC || fields.kind == CHANGE_MAP ? strnlen(text, reader_left(&body)) : 0;
    struct change *change = g_malloc0(sizeof(*change) + length + 1);
    *change = fields;
    memcpy(change->text, text, length);
    memcpy(&change->report.time_ns, record + header->size - sizeof(uint64_t), sizeof(uint64_t));
    change->report.file.path = change->text;
    g_ptr_array_add(changes, change);
}

void sideband_read(struct sideband *sideband, GPtrArray *changes)
{
    struct perf_event_mmap_page *page = sideband->page;
    const uint8_t *data = (const uint8_t *)page + page->data_offset;
    uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
    for (uint64_t tail = page->data_tail; tail < head;) {
        size_t offset = tail % page->data_size, before_wrap = page->data_size - offset;
        const struct perf_event_header *header = (const void *)(data + offset);
        if (header->size < sizeof(*header) + sizeof(uint64_t))
            break;
        g_autofree uint8_t *joined = header->size > before_wrap ? g_malloc(header->size) : NULL;
        if (joined) {
            memcpy(joined, data + offset, before_wrap);
            memcpy(joined + before_wrap, data, header->size - before_wrap);
        }
        parse_record(joined ? joined : data + offset, header, changes);
        tail += header->size;
    }
    __atomic_store_n(&page->data_tail, head, __ATOMIC_RELEASE);
}

bool sideband_is_alive(const struct sideband *sideband)
{
    uint64_t first[2], second[2]; /* the count, and the time enabled */
    if (read(sideband->fd, first, sizeof(first)) != sizeof(first))
        return false;
    /* Under a coarse clock, two readings of a live event may agree. */
    for (int attempt = 0; attempt < 3; attempt++) {
        if (read(sideband->fd, second, sizeof(second)) == sizeof(second) && second[1] != first[1])
            return true;
        g_usleep(5000);
    }
    return false;
}
