#include "import/source/source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/notice.h"

enum {
    /* Small enough that the bytes are still in the processor's cache when they are parsed. */
    READ_BYTES = 128 << 10,
    PIPE_BYTES = 1 << 20,
};

struct source {
    char *name;
    bool is_regular_file;
    uid_t owner;
    source_read_fn read;
    void *context;
    GDestroyNotify release;
    struct source *inner;
    char *buffer;
    size_t capacity, start, end;
    bool ended;
    GError *error;
    uint64_t bytes_read;
    uint64_t line_number;
    uint64_t skipped_lines, first_skipped_line;
};

struct source *source_create(const char *name, source_read_fn read, void *context, GDestroyNotify release)
{
    struct source *source = g_new(struct source, 1);
    *source = (struct source){
        .name = g_strdup(name),
        .owner = geteuid(),
        .read = read,
        .context = context,
        .release = release,
        .buffer = g_malloc(READ_BYTES),
        .capacity = READ_BYTES,
    };
    return source;
}

static ssize_t read_descriptor(void *context, void *buffer, size_t size, GError **error)
{
    ssize_t count = TEMP_FAILURE_RETRY(read(*(int *)context, buffer, size));
    if (count < 0)
        error_set_errno(error, "cannot read");
    return count;
}

static void release_descriptor(void *context)
{
    fd_close(context);
    g_free(context);
}

struct source *source_open(const char *path, GError **error)
{
    bool standard = strcmp(path, "-") == 0;
    int fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0) {
        error_set_errno(error, "cannot open %s", path);
        fd_close(&fd);
        return NULL;
    }
    struct source *source = source_create(standard ? "standard input" : path, read_descriptor,
                                          g_memdup2(&fd, sizeof(fd)), release_descriptor);
    /* If it is a pipe, its writer and hearth then wait for each other far less often. */
    fcntl(fd, F_SETPIPE_SZ, PIPE_BYTES);
    source->is_regular_file = !standard && S_ISREG(status.st_mode);
    source->owner = status.st_uid;
    return source;
}

static ssize_t read_memory(void *context, void *buffer, size_t size, G_GNUC_UNUSED GError **error)
{
    struct substring *left = context;
    size = MIN(size, left->length);
    if (size) {
        memcpy(buffer, left->text, size);
        *left = substring_between(left->text + size, substring_end(*left));
    }
    return (ssize_t)size;
}

struct source *source_over(const char *name, const void *bytes, size_t size)
{
    struct substring all = {bytes, size};
    return source_create(name, read_memory, g_memdup2(&all, sizeof(all)), g_free);
}

void source_destroy(struct source *source)
{
    while (source) {
        struct source *inner = source->inner;
        if (source->release)
            source->release(source->context);
        g_clear_error(&source->error);
        g_free(source->buffer);
        g_free(source->name);
        g_free(source);
        source = inner;
    }
}

const char *source_name(const struct source *source)
{
    return source->name;
}

const char *source_path(const struct source *source)
{
    return source->is_regular_file ? source->name : NULL;
}

uid_t source_owner(const struct source *source)
{
    while (source->inner)
        source = source->inner;
    return source->owner;
}

bool source_check(const struct source *source, GError **error)
{
    return !source->error || fail(error, "%s", source->error->message);
}

/* The buffer grows with what has arrived, never with what a file merely claims to hold. */
static void make_room(struct source *source)
{
    if (source->start) {
        memmove(source->buffer, source->buffer + source->start, source->end - source->start);
        source->end -= source->start;
        source->start = 0;
    }
    if (source->capacity - source->end < READ_BYTES / 2) {
        source->capacity *= 2;
        source->buffer = g_realloc(source->buffer, source->capacity);
    }
}

struct substring source_peek(struct source *source, size_t wanted)
{
    while (source->end - source->start < wanted && !source->ended) {
        make_room(source);
        ssize_t count = source->read(source->context, source->buffer + source->end,
                                     MIN(source->capacity - source->end, READ_BYTES), &source->error);
        source->ended = count <= 0;
        source->end += (size_t)MAX(count, 0);
        source->bytes_read += (size_t)MAX(count, 0);
    }
    return (struct substring){source->buffer + source->start, source->end - source->start};
}

void source_consume(struct source *source, size_t bytes, uint64_t lines)
{
    g_assert(bytes <= source->end - source->start);
    source->start += bytes;
    source->line_number += lines;
}

uint64_t source_offset(const struct source *source)
{
    return source->bytes_read - (source->end - source->start);
}

size_t source_read(struct source *source, void *buffer, size_t size)
{
    struct substring ahead = source_peek(source, 1);
    size = MIN(size, ahead.length);
    memcpy(buffer, ahead.text, size);
    source->start += size;
    return size;
}

static bool refuse_long_line(struct source *source)
{
    source->ended = true;
    source->start = source->end;
    g_clear_error(&source->error);
    return fail(&source->error, "line %" PRIu64 " is longer than the limit of %d MiB",
                source->line_number + 1, SOURCE_MAX_LINE_BYTES >> 20);
}

bool source_line(struct source *source, struct substring *line)
{
    struct substring ahead;
    const char *newline = NULL;
    for (size_t searched = 0; !newline; searched = ahead.length) {
        ahead = source_peek(source, searched + 1);
        if (ahead.length == searched || searched > SOURCE_MAX_LINE_BYTES)
            break;
        newline = memchr(ahead.text + searched, '\n', ahead.length - searched);
    }
    if (ahead.length == 0)
        return false;
    *line = newline ? substring_between(ahead.text, newline) : ahead;
    if (line->length > SOURCE_MAX_LINE_BYTES)
        return refuse_long_line(source);
    source_consume(source, line->length + (newline != NULL), 1);
    while (substring_take_suffix(line, "\r"))
        continue;
    /* Files that were joined with cat have their marks in the middle. */
    substring_take_prefix(line, "\xef\xbb\xbf");
    return true;
}

uint64_t source_line_number(const struct source *source)
{
    return source->line_number;
}

void source_skip_line(struct source *source, uint64_t number)
{
    if (source->skipped_lines++ == 0 || number < source->first_skipped_line)
        source->first_skipped_line = number;
}

void source_report_skipped(const struct source *source)
{
    if (source->skipped_lines == 1)
        notice("%s: skipped 1 line that was not understood, line %" PRIu64, source->name,
               source->first_skipped_line);
    else if (source->skipped_lines)
        notice("%s: skipped %" PRIu64 " lines that were not understood, the first being line %" PRIu64,
               source->name, source->skipped_lines, source->first_skipped_line);
}

void source_push_filter(struct source *source, struct source **inner, source_read_fn read, void *context,
                        GDestroyNotify release)
{
    *inner = source_create(source->name, read, context, release);
    struct source filtered = **inner;
    **inner = *source;
    *source = filtered;
    source->inner = *inner;
}

uint64_t source_raw_bytes(const struct source *source)
{
    while (source->inner)
        source = source->inner;
    return source->bytes_read;
}
