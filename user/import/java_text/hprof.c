/* The text that -agentlib:hprof writes: numbered traces, then tables whose rows refer to them. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/notice.h"
#include "import/format.h"
#include "import/java_text/java_frame.h"

enum table_kind {
    TABLE_SAMPLES,
    TABLE_TIMES,
    TABLE_MONITORS,
    TABLE_SITES,
    TABLE_DUMP, /* no profile: passed over */
};

struct table {
    const char *title;
    enum table_kind kind;
    const char *event;
};

static const struct table tables[] = {
    {"CPU SAMPLES ", TABLE_SAMPLES, "cpu"},    {"CPU TIME (ms) ", TABLE_TIMES, "cpu"},
    {"MONITOR TIME ", TABLE_MONITORS, "lock"}, {"SITES ", TABLE_SITES, "alloc"},
    {"HEAP DUMP ", TABLE_DUMP, NULL},          {"MONITOR DUMP ", TABLE_DUMP, NULL},
};

struct trace {
    int64_t number; /* first, as the key */
    stack_id stack;
    label_set_id labels;
};

struct thread {
    int64_t number; /* first, as the key */
    label_set_id labels;
};

struct hprof {
    struct source *source;
    struct profile *profile;
    GHashTable *traces, *threads;
    bool in_preamble;
    struct trace *trace; /* whose frames are being read */
    struct frame_list *stack;
    size_t deepest, at_deepest;

    const struct table *table; /* that is being read */
    event_id event;
    int64_t total, rows_total; /* samples or nanoseconds */
    bool has_cpu, has_sites;
};

static void end_trace(struct hprof *hprof)
{
    if (!hprof->trace)
        return;
    if (hprof->stack->depth > hprof->deepest)
        hprof->at_deepest = 0;
    hprof->deepest = MAX(hprof->deepest, hprof->stack->depth);
    hprof->at_deepest += hprof->stack->depth == hprof->deepest;
    if (!hprof->stack->depth)
        frame_list_add(hprof->stack, profile_add_named_frame(hprof->profile, NAME_UNKNOWN, FRAME_MARKER),
                       NULL);
    hprof->trace->stack = frame_list_take_reversed(hprof->stack, hprof->profile);
    hprof->trace = NULL;
}

/* TRACE 300160: (thread=200004) */
static bool begin_trace(struct hprof *hprof, struct substring line)
{
    struct trace trace = {0};
    if (!substring_take_prefix(&line, "TRACE ") || !substring_take_number(&line, &trace.number) ||
        !substring_starts(line, ":"))
        return false;
    end_trace(hprof);
    int64_t number;
    if (substring_take_through(&line, "thread=") && substring_take_number(&line, &number)) {
        const struct thread *thread = g_hash_table_lookup(hprof->threads, &number);
        trace.labels = thread ? thread->labels : 0;
    }
    hprof->trace = g_memdup2(&trace, sizeof(trace));
    g_hash_table_add(hprof->traces, hprof->trace);
    return true;
}

/* THREAD START (obj=5000013b, id = 200001, name="main", group="main") */
static bool read_thread(struct hprof *hprof, struct substring line)
{
    if (!substring_take_prefix(&line, "THREAD START ("))
        return substring_starts(line, "THREAD END (");
    struct thread thread;
    if (!substring_take_through(&line, "id = ") || !substring_take_number(&line, &thread.number) ||
        !substring_take_through(&line, "name=\""))
        return false;
    const char *end = substring_find(line, "\", group=");
    struct label name = {profile_intern(hprof->profile, LABEL_THREAD),
                         intern_substring(hprof->profile, end ? substring_between(line.text, end) : line)};
    thread.labels = profile_add_labels(hprof->profile, &name, 1);
    g_hash_table_add(hprof->threads, g_memdup2(&thread, sizeof(thread)));
    return true;
}

static event_id add_table_event(struct profile *profile, const struct table *table)
{
    struct event event = event_describe(table->event);
    if (table->kind == TABLE_SAMPLES)
        event.measures = MEASURE_BIT(MEASURE_COUNT);
    if (table->kind == TABLE_TIMES) {
        event.default_measure = MEASURE_TIME;
        event.count_unit = "calls";
    }
    return profile_add_event(profile, &event);
}

static event_id add_live_event(struct profile *profile)
{
    struct event event = event_describe("alloc");
    event.name = "inuse";
    event.count_unit = "objects";
    return profile_add_event(profile, &event);
}

static const struct table *table_begun_by(struct substring line)
{
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        struct substring rest = line;
        if (substring_take_prefix(&rest, tables[i].title) && substring_starts(rest, "BEGIN"))
            return &tables[i];
    }
    return NULL;
}

static bool begin_table(struct hprof *hprof, const struct table *table, struct substring line, GError **error)
{
    end_trace(hprof);
    hprof->table = table;
    hprof->total = hprof->rows_total = 0;
    if (table->kind == TABLE_DUMP)
        return true;
    hprof->event = add_table_event(hprof->profile, table);
    if (table->kind == TABLE_SITES) {
        /* Each dump on request starts the other tables afresh, but sites count from the JVM's start. */
        const event_id events[] = {hprof->event, add_live_event(hprof->profile)};
        for (size_t i = 0; hprof->has_sites && i < G_N_ELEMENTS(events); i++) {
            profile_scale(hprof->profile, events[i], MEASURE_COUNT, 0);
            profile_scale(hprof->profile, events[i], MEASURE_BYTES, 0);
        }
        hprof->has_sites = true;
        return true;
    }
    bool in_time = profile_event(hprof->profile, hprof->event)->default_measure == MEASURE_TIME;
    if (in_time != (table->kind != TABLE_SAMPLES))
        return fail(error, "the file has both CPU SAMPLES and CPU TIME tables, which cannot be added");
    if (!substring_take_through(&line, "total = ") || !substring_take_number(&line, &hprof->total))
        return fail(error, "the table has no total");
    hprof->total = multiply_saturating(hprof->total, in_time ? NS_PER_MS : 1);
    hprof->has_cpu |= table->kind != TABLE_MONITORS;
    return true;
}

/* HPROF leaves out the rows below its cutoff, but counts them in the total. */
static void end_table(struct hprof *hprof)
{
    if (hprof->total > hprof->rows_total) {
        frame_id lost = profile_add_named_frame(hprof->profile, MARKER_LOST, FRAME_MARKER);
        struct sample sample = {.event = hprof->event, .stack = profile_add_stack(hprof->profile, &lost, 1)};
        sample.values[profile_event(hprof->profile, hprof->event)->default_measure] =
            hprof->total - hprof->rows_total;
        profile_add_sample(hprof->profile, &sample);
    }
    hprof->table = NULL;
}

/* 45.49% or 45,49%, in millionths. */
static bool parse_share(struct substring word, int64_t *millionths)
{
    int64_t percent;
    if (!substring_take_number(&word, &percent) || percent > 100)
        return false;
    bool has_point = substring_take_prefix(&word, ".") || substring_take_prefix(&word, ",");
    *millionths = percent * 10000 + (has_point ? substring_take_billionths(&word) / 100000 : 0);
    return substring_is(word, "%");
}

static bool add_site(struct hprof *hprof, struct sample sample, const int64_t *columns,
                     struct substring class, GError **error)
{
    size_t depth;
    const frame_id *frames = profile_stack(hprof->profile, sample.stack, &depth);
    struct frame leaf = {.name = intern_substring(hprof->profile, class), .kind = FRAME_MARKER};
    if (!frame_list_append(hprof->stack, frames, depth, error) ||
        (leaf.name && !frame_list_add(hprof->stack, profile_add_frame(hprof->profile, &leaf), error)))
        return false;
    sample.stack = profile_add_stack(hprof->profile, hprof->stack->frames, hprof->stack->depth);
    hprof->stack->depth = 0;
    const event_id events[] = {add_live_event(hprof->profile), hprof->event};
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
        sample.event = events[i];
        sample.values[MEASURE_BYTES] = columns[2 * i];
        sample.values[MEASURE_COUNT] = columns[2 * i + 1];
        if (sample.values[MEASURE_COUNT])
            profile_add_sample(hprof->profile, &sample);
    }
    return true;
}

/* RANK SELF ACCUM, then COUNT or a site's live and allocated BYTES OBJECTS, then TRACE NAME */
static bool read_row(struct hprof *hprof, struct substring line, GError **error)
{
    if (substring_starts(line, "rank ") || substring_starts(line, "percent "))
        return true;
    int64_t rank, share, accumulated, columns[5];
    size_t count = hprof->table->kind == TABLE_SITES ? 5 : 2;
    bool parsed = substring_to_number(substring_take_word(&line), &rank) &&
                  parse_share(substring_take_word(&line), &share) &&
                  parse_share(substring_take_word(&line), &accumulated);
    for (size_t i = 0; parsed && i < count; i++)
        parsed = substring_to_number(substring_take_word(&line), &columns[i]);
    if (!parsed) {
        source_skip_line(hprof->source, source_line_number(hprof->source));
        return true;
    }
    const struct trace *trace = g_hash_table_lookup(hprof->traces, &columns[count - 1]);
    if (!trace)
        return fail(error,
                    "the row refers to TRACE %" PRId64
                    ", which is not above it; is the start of the file missing?",
                    columns[count - 1]);
    struct sample sample = {.event = hprof->event, .stack = trace->stack, .labels = trace->labels};
    if (hprof->table->kind == TABLE_SITES)
        return add_site(hprof, sample, columns, substring_trim(line), error);
    sample.values[MEASURE_COUNT] = columns[0];
    bool in_time = hprof->table->kind != TABLE_SAMPLES;
    if (in_time)
        sample.values[MEASURE_TIME] = multiply_saturating(hprof->total / 1000000, share);
    hprof->rows_total =
        add_saturating(hprof->rows_total, sample.values[in_time ? MEASURE_TIME : MEASURE_COUNT]);
    profile_add_sample(hprof->profile, &sample);
    return true;
}

static bool read_line(struct hprof *hprof, struct substring line, GError **error)
{
    struct substring rest = line;
    if (hprof->table && substring_take_prefix(&rest, hprof->table->title) && substring_starts(rest, "END")) {
        end_table(hprof);
        return true;
    }
    if (hprof->table)
        return hprof->table->kind == TABLE_DUMP || read_row(hprof, line, error);
    const struct table *table = table_begun_by(line);
    if (table || begin_trace(hprof, line) || read_thread(hprof, line) || substring_is(line, "--------")) {
        hprof->in_preamble = false;
        return !table || begin_table(hprof, table, line, error);
    }
    frame_id frame;
    if (hprof->trace && java_frame_parse(hprof->profile, line, &frame))
        return frame_list_add(hprof->stack, frame, error);
    hprof->in_preamble |= substring_starts(line, "JAVA PROFILE ");
    if (!hprof->in_preamble && !substring_is(line, "<empty>"))
        source_skip_line(hprof->source, source_line_number(hprof->source));
    return true;
}

static bool check_complete(const struct hprof *hprof, GError **error)
{
    static const char causes[] =
        "HPROF writes its tables only when the JVM exits, so it may still be running or "
        "writing, or was killed; and doe=n suppresses them";
    const char *name = source_name(hprof->source);
    if (hprof->table)
        return fail(error, "the HPROF file is cut short in its %stable: %s", hprof->table->title, causes);
    if (!profile_event_count(hprof->profile))
        return fail(error, "the HPROF file has no CPU table: %s (and it takes cpu=samples or cpu=times)",
                    causes);
    if (!hprof->has_cpu)
        notice("%s has no CPU table, which takes cpu=samples or cpu=times", name);
    if (hprof->at_deepest > 2 && hprof->at_deepest * 3 > g_hash_table_size(hprof->traces))
        notice("%s: %zu of %u traces have exactly %zu frames, so HPROF has probably cut off their callers; "
               "raise its depth=",
               name, hprof->at_deepest, g_hash_table_size(hprof->traces), hprof->deepest);
    return true;
}

static bool hprof_read(struct source *source, G_GNUC_UNUSED const struct import_options *options,
                       struct profile *profile, GError **error)
{
    g_autoptr(GHashTable) traces = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    g_autoptr(GHashTable) threads = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    g_autofree struct frame_list *stack = frame_list_create();
    struct hprof hprof = {
        .source = source, .profile = profile, .traces = traces, .threads = threads, .stack = stack};
    for (struct substring line; source_line(source, &line);) {
        line = substring_trim(line);
        if (line.length && !read_line(&hprof, line, error))
            return fail_at_line(source, error);
    }
    return check_complete(&hprof, error);
}

static bool hprof_matches(struct substring line)
{
    int64_t number;
    line = substring_trim_start(line);
    return substring_starts(line, "JAVA PROFILE 1.0.") || substring_starts(line, "THREAD START (obj=") ||
           (table_begun_by(line) && substring_first(line, '(')) ||
           (substring_take_prefix(&line, "TRACE ") && substring_take_number(&line, &number) &&
            (substring_is(line, ":") || substring_starts(line, ": (thread=")));
}

const struct import_format hprof_format = {
    .name = "HPROF text",
    .matches_line = hprof_matches,
    .read = hprof_read,
};
