#include "timing/java_counters.h"

#include <string.h>

#include "base/clock.h"
#include "base/notice.h"
#include "base/reader.h"
#include "base/units.h"
#include "include/call_timing.h"
#include "profile/model/slow_calls.h"
#include "timing/names.h"
#include "timing/path_totals.h"

#define MAGIC UINT64_C(0x3168747261656821)
#define VIRTUAL_THREAD UINT64_MAX

enum {
    WORD = 8,
    HEADER_BYTES = 5 * WORD,
    MAX_BYTES = 64 << 20,
    MAX_NOTICES = 20,
    MAX_TEXT_BYTES = 2048,
    MAX_THREAD_NAME_BYTES = 128,
};

/* What things cost until they have been written out. */
enum {
    METHOD_COST_BYTES = 256,
    PATH_COST_BYTES = 1024,
    FRAME_COST_BYTES = 8,
    BUCKET_COST_BYTES = 128,
    SLOW_CALL_COST_BYTES = 2048,
};

enum record_kind {
    RECORD_METHOD = 1,
    RECORD_PATH,
    RECORD_OCTAVE,
    RECORD_MATCHED,
    RECORD_CANDIDATE,
    RECORD_NOTICE,
    RECORD_FAILURE,
    RECORD_SLOW,
    RECORD_NAMESPACE,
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

enum java_agent_state java_counters_state(int fd, int64_t *pid)
{
    struct header header = header_of_file(fd);
    *pid = (int64_t)(header.pid & G_MAXINT32);
    return (enum java_agent_state)MIN(header.state, JAVA_AGENT_FAILED);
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
    return g_strndup((const char *)record->rest.data, MIN(record->rest.size, MAX_TEXT_BYTES));
}

static void offer(GPtrArray *names, const char *candidate)
{
    for (guint i = 0; i < names->len; i++) {
        struct timed_name *name = names->pdata[i];
        if (name->matched || !name->may_be_java)
            continue;
        if (g_str_has_suffix(candidate, "."))
            timed_name_consider_class(name, candidate);
        else if (strcmp(candidate, name->text) != 0)
            timed_name_consider(name, candidate);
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

/* One file on its way into the profile. */
struct intake {
    struct profile *profile;
    label_set_id labels;
    struct path_totals *totals;
    GHashTable *methods; /* a record's offset to its frame */
    GHashTable *depths;  /* a record's offset to its path's depth */
    size_t room_bytes;
    int64_t dropped_calls;
    size_t bucket_count;
};

static bool take_room(struct intake *intake, size_t bytes)
{
    if (bytes > intake->room_bytes)
        return false;
    intake->room_bytes -= bytes;
    return true;
}

static void add_method(struct intake *intake, const struct record *record)
{
    g_autofree char *text = text_of(record);
    if (!take_room(intake, METHOD_COST_BYTES + 2 * strlen(text)))
        return;
    size_t name_length = strcspn(text, "(");
    struct frame frame = {
        .name = profile_intern_bytes(intake->profile, text, name_length),
        .signature = profile_intern(intake->profile, text + name_length),
        .kind = FRAME_COMPILED,
        .runtime = RUNTIME_JVM,
    };
    g_hash_table_insert(intake->methods, GSIZE_TO_POINTER(record->offset),
                        GUINT_TO_POINTER(profile_add_frame(intake->profile, &frame)));
}

/* 0 unless it has been taken in. */
static size_t depth_of(const struct intake *intake, uint64_t path)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(intake->depths, GSIZE_TO_POINTER(path)));
}

static void add_path(struct intake *intake, struct record *record)
{
    uint64_t parent = reader_le(&record->rest, WORD);
    struct path_counts counts;
    uint64_t *fields[] = {&counts.entered,  &counts.timed,   &counts.thrown,
                          &counts.total_ns, &counts.self_ns, &counts.max_ns};
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        *fields[i] = reader_le(&record->rest, WORD);
    void *frame;
    size_t depth = MIN(depth_of(intake, parent) + 1, CALLS_MAX_DEPTH);
    if ((parent && depth == 1) ||
        !g_hash_table_lookup_extended(intake->methods, GSIZE_TO_POINTER(record->subject), NULL, &frame) ||
        !take_room(intake, PATH_COST_BYTES + depth * FRAME_COST_BYTES)) {
        intake->dropped_calls = add_saturating(intake->dropped_calls, (int64_t)(counts.entered & INT64_MAX));
        return;
    }
    g_hash_table_insert(intake->depths, GSIZE_TO_POINTER(record->offset), GSIZE_TO_POINTER(depth));
    path_totals_add_path(intake->totals, record->offset, parent, GPOINTER_TO_UINT(frame), intake->labels,
                         &counts);
}

static void count_buckets(struct intake *intake, struct record *record)
{
    reader_le(&record->rest, WORD);
    for (int step = 0; step < DURATION_STEPS && depth_of(intake, record->subject); step++)
        intake->bucket_count += reader_le(&record->rest, WORD) != 0;
}

/* All or none, since some of a path's buckets would give wrong percentiles. */
static void add_buckets(struct intake *intake, GBytes *counters)
{
    if (!take_room(intake, intake->bucket_count * BUCKET_COST_BYTES)) {
        notice("a JVM's calls are in no percentile, because it has too many call paths; time fewer methods");
        return;
    }
    struct header header;
    struct record record = {0};
    for (struct reader reader = first_record(counters, &header); next_record(&reader, &record);) {
        if (record.kind != RECORD_OCTAVE || !depth_of(intake, record.subject))
            continue;
        uint64_t first = reader_le(&record.rest, WORD) * DURATION_STEPS;
        for (uint64_t step = 0; step < DURATION_STEPS; step++)
            path_totals_add_bucket(intake->totals, record.subject, first + step,
                                   reader_le(&record.rest, WORD));
    }
}

/* Goes through a file's slow calls. */
struct slow_reader {
    struct reader records;
    const struct thread_ids *threads;
    uint64_t pid_namespace;
    /* Of the last one read: */
    uint64_t method;
    char thread_name[MAX_THREAD_NAME_BYTES + 1];
};

/* Fills all but the function and the labels. A call that cannot have been made is passed over. */
static bool next_slow_call(struct slow_reader *reader, struct single_call *call)
{
    for (struct record record = {0}; next_record(&reader->records, &record);) {
        if (record.kind == RECORD_NAMESPACE)
            reader->pid_namespace = record.subject;
        if (record.kind != RECORD_SLOW)
            continue;
        uint64_t duration_ns = reader_le(&record.rest, WORD), start_ns = reader_le(&record.rest, WORD);
        uint64_t thread = reader_le(&record.rest, WORD), now_ns = (uint64_t)clock_monotonic_ns();
        struct reader name = reader_slice(&record.rest, MAX_THREAD_NAME_BYTES);
        if (record.rest.failed || !duration_ns || start_ns > now_ns || duration_ns > now_ns - start_ns)
            continue;
        reader->method = record.subject;
        memcpy(reader->thread_name, name.data, MAX_THREAD_NAME_BYTES);
        *call = (struct single_call){
            .start_ns = (int64_t)start_ns,
            .duration_ns = (int64_t)duration_ns,
            .tid = thread_ids_find(reader->threads, reader->pid_namespace, thread,
                                   (int64_t)(start_ns + duration_ns)),
            .thread_name = reader->thread_name,
            .task = thread == VIRTUAL_THREAD ? CALL_IN_VIRTUAL_THREAD : NULL,
        };
        return true;
    }
    return false;
}

/* After the counts and the percentiles, which have the first claim to room. */
static void add_slow_calls(struct intake *intake, GBytes *counters, const struct thread_ids *threads)
{
    struct slow_reader reader = {first_record(counters, &(struct header){0}), .threads = threads};
    for (struct single_call call; next_slow_call(&reader, &call);) {
        void *method;
        if (!g_hash_table_lookup_extended(intake->methods, GSIZE_TO_POINTER(reader.method), NULL, &method))
            continue;
        if (!take_room(intake, SLOW_CALL_COST_BYTES)) {
            notice("some of a JVM's slowest calls are not listed, for want of room; time fewer methods");
            return;
        }
        call.function = GPOINTER_TO_UINT(method);
        call.labels = intake->labels;
        path_totals_add_slow_call(intake->totals, &call);
    }
}

void java_counters_list_slow_stretches(GBytes *counters, pid_t pid, const struct thread_ids *threads,
                                       GArray *stretches)
{
    struct slow_reader reader = {first_record(counters, &(struct header){0}), .threads = threads};
    for (struct single_call call; next_slow_call(&reader, &call);)
        path_totals_add_stretch(stretches, pid, call.tid, call.start_ns, call.duration_ns);
}

static void tell_of_uncounted(int64_t calls, const char *reason)
{
    g_autofree char *count = format_count(calls);
    if (calls)
        notice("%s calls are not counted, because %s", count, reason);
}

void java_counters_add(GBytes *counters, struct profile *profile, label_set_id labels,
                       const struct thread_ids *threads, size_t *room_bytes)
{
    g_autoptr(GHashTable) methods = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) depths = g_hash_table_new(NULL, NULL);
    AUTO(path_totals) totals = path_totals_create(profile);
    struct intake intake = {profile, labels, totals, methods, depths, .room_bytes = *room_bytes};
    struct header header;
    struct record record = {0};
    unsigned notices = 0;
    for (struct reader reader = first_record(counters, &header); next_record(&reader, &record);) {
        if (record.kind == RECORD_METHOD) {
            add_method(&intake, &record);
        } else if (record.kind == RECORD_PATH) {
            add_path(&intake, &record);
        } else if (record.kind == RECORD_OCTAVE) {
            count_buckets(&intake, &record);
        } else if (record.kind == RECORD_NOTICE && notices++ < MAX_NOTICES) {
            g_autofree char *text = text_of(&record);
            notice("%.500s", text);
        }
    }
    add_buckets(&intake, counters);
    add_slow_calls(&intake, counters, threads);
    path_totals_finish(totals);
    *room_bytes = intake.room_bytes;
    if (notices > MAX_NOTICES)
        notice("%u more methods could not be timed", notices - MAX_NOTICES);
    tell_of_uncounted((int64_t)(header.lost_calls & INT64_MAX),
                      "the JVM had no stack, memory or room in the agent's file left");
    tell_of_uncounted(intake.dropped_calls, "there are too many call paths; time fewer methods");
}
