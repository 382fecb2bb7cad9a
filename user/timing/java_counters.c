#include "timing/java_counters.h"

#include <string.h>

#include "base/notice.h"
#include "base/reader.h"
#include "base/units.h"
#include "include/call_timing.h"
#include "timing/names.h"
#include "timing/path_tally.h"

#define MAGIC UINT64_C(0x3168747261656821)

enum {
    WORD = 8,
    HEADER_BYTES = 5 * WORD,
    MAX_BYTES = 64 << 20,
    MAX_NOTICES = 20,
};

enum record_kind {
    RECORD_METHOD = 1,
    RECORD_PATH,
    RECORD_OCTAVE,
    RECORD_MATCHED,
    RECORD_CANDIDATE,
    RECORD_NOTICE,
    RECORD_FAILURE,
};

struct header {
    uint64_t state, used_bytes, pid, lost_calls;
};

struct record {
    uint64_t offset, kind, subject;
    struct reader rest;
};

/* All zero until the agent has written one. */
static struct header read_header(struct reader *reader)
{
    struct header header = {0};
    if (reader_le(reader, WORD) == MAGIC) {
        header.state = reader_le(reader, WORD);
        header.used_bytes = reader_le(reader, WORD);
        header.pid = reader_le(reader, WORD);
        header.lost_calls = reader_le(reader, WORD);
    }
    return header;
}

static struct header header_of_file(int fd)
{
    uint8_t bytes[HEADER_BYTES];
    struct reader reader =
        reader_over(bytes, pread(fd, bytes, sizeof(bytes), 0) == sizeof(bytes) ? sizeof(bytes) : 0);
    return read_header(&reader);
}

enum agent_state java_counters_state(int fd, int64_t *pid)
{
    struct header header = header_of_file(fd);
    *pid = (int64_t)(header.pid & G_MAXINT32);
    return (enum agent_state)MIN(header.state, AGENT_FAILED);
}

GBytes *java_counters_read(int fd)
{
    size_t size = MIN(header_of_file(fd).used_bytes, MAX_BYTES);
    g_autofree void *bytes = g_malloc(size);
    return size && pread(fd, bytes, size, 0) == (ssize_t)size
               ? g_bytes_new_take(g_steal_pointer(&bytes), size)
               : NULL;
}

static struct reader first_record(GBytes *counters, struct header *header)
{
    struct reader reader = reader_over(g_bytes_get_data(counters, NULL), g_bytes_get_size(counters));
    *header = read_header(&reader);
    return reader;
}

static bool next_record(struct reader *reader, struct record *record)
{
    uint64_t words = 0;
    /* A thread that ran out of stack may have left a record blank. */
    while (words == 0 && !reader->failed) {
        record->offset = reader->position;
        record->kind = reader_le(reader, WORD / 2);
        words = reader_le(reader, WORD / 2);
    }
    record->subject = reader_le(reader, WORD);
    record->rest = reader_slice(reader, (words - 2) * WORD);
    return !reader->failed;
}

static char *text_of(const struct record *record)
{
    return g_strndup((const char *)record->rest.data, record->rest.size);
}

/* A class alone is offered with the method that the name asks for. */
static void offer(GPtrArray *names, const char *candidate)
{
    for (guint i = 0; i < names->len; i++) {
        struct timed_name *name = names->pdata[i];
        if (name->matched || !name->may_be_java)
            continue;
        const char *method = g_str_has_suffix(candidate, ".") ? strrchr(name->text, '.') + 1 : "";
        g_autofree char *whole = g_strconcat(candidate, method, NULL);
        if (strcmp(whole, name->text) != 0)
            timed_name_consider(name, whole);
    }
}

bool java_counters_check(GBytes *counters, GPtrArray *names, GError **error)
{
    struct header header;
    struct record record = {0};
    for (struct reader reader = first_record(counters, &header); next_record(&reader, &record);) {
        if (record.kind == RECORD_MATCHED && record.subject < names->len)
            ((struct timed_name *)names->pdata[record.subject])->matched = true;
        g_autofree char *failure = record.kind == RECORD_FAILURE ? text_of(&record) : NULL;
        if (failure)
            return fail(error, "%.500s", failure);
    }
    for (struct reader reader = first_record(counters, &header); next_record(&reader, &record);) {
        g_autofree char *candidate = record.kind == RECORD_CANDIDATE ? text_of(&record) : NULL;
        if (candidate)
            offer(names, candidate);
    }
    return true;
}

static void add_method(struct profile *profile, GHashTable *methods, const struct record *record)
{
    g_autofree char *text = text_of(record);
    size_t name_length = strcspn(text, "(");
    struct frame frame = {
        .name = profile_intern_bytes(profile, text, name_length),
        .signature = profile_intern(profile, text + name_length),
        .kind = FRAME_JAVA,
    };
    g_hash_table_insert(methods, GSIZE_TO_POINTER(record->offset),
                        GUINT_TO_POINTER(profile_add_frame(profile, &frame)));
}

static void add_path(struct path_tally *tally, GHashTable *methods, struct record *record,
                     label_set_id labels)
{
    uint64_t parent = reader_le(&record->rest, WORD);
    struct path_counts counts;
    uint64_t *fields[] = {&counts.entered,  &counts.timed,   &counts.thrown,
                          &counts.total_ns, &counts.self_ns, &counts.max_ns};
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        *fields[i] = reader_le(&record->rest, WORD);
    void *frame;
    if (parent < record->offset &&
        g_hash_table_lookup_extended(methods, GSIZE_TO_POINTER(record->subject), NULL, &frame))
        path_tally_add_path(tally, record->offset, parent, GPOINTER_TO_UINT(frame), labels, &counts);
}

static void add_octave(struct path_tally *tally, struct record *record)
{
    uint64_t first = reader_le(&record->rest, WORD) * DURATION_STEPS;
    for (uint64_t step = 0; step < DURATION_STEPS; step++)
        path_tally_add_bucket(tally, record->subject, first + step, reader_le(&record->rest, WORD));
}

void java_counters_add(GBytes *counters, struct profile *profile, label_set_id labels)
{
    g_autoptr(GHashTable) methods = g_hash_table_new(NULL, NULL);
    AUTO(path_tally) tally = path_tally_create(profile);
    struct header header;
    struct record record = {0};
    unsigned notices = 0;
    for (struct reader reader = first_record(counters, &header); next_record(&reader, &record);) {
        if (record.kind == RECORD_METHOD) {
            add_method(profile, methods, &record);
        } else if (record.kind == RECORD_PATH) {
            add_path(tally, methods, &record, labels);
        } else if (record.kind == RECORD_OCTAVE) {
            add_octave(tally, &record);
        } else if (record.kind == RECORD_NOTICE && notices++ < MAX_NOTICES) {
            g_autofree char *text = text_of(&record);
            notice("%.500s", text);
        }
    }
    path_tally_finish(tally);
    if (notices > MAX_NOTICES)
        notice("%u more methods could not be timed", notices - MAX_NOTICES);
    g_autofree char *lost = format_count((int64_t)(header.lost_calls & INT64_MAX));
    if (header.lost_calls)
        notice(
            "%s calls are not counted, because the JVM had no stack, memory or room in the agent's file left",
            lost);
}
