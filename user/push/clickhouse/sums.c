#include "push/clickhouse/sums.h"

#include <inttypes.h>

#include "base/notice.h"
#include "push/clickhouse/numbering.h"
#include "push/clickhouse/rows.h"
#include "push/clickhouse/scope.h"

/* Bounds one answer, however many stacks there are. */
#define IDS_PER_LOOK_UP 25000

struct sums {
    struct clickhouse *server;
    struct profile *profile;
    size_t max_memory_bytes;
    GArray *samples; /* whose stack and labels are still numbers in the maps */
    struct numbering groups, frames;
    struct numbering stacks; /* the values are places in `stack_frames` */
    GArray *stack_frames;    /* uint32_t: each stack's depth, then the numbers of its frames */
};

static uint32_t read_number(struct numbering *map, struct reader *rows)
{
    return numbering_add(map, reader_le(rows, sizeof(uint64_t)));
}

struct sums *sums_create(struct clickhouse *server, struct profile *profile, size_t max_memory_bytes)
{
    struct sums *sums = g_new(struct sums, 1);
    *sums = (struct sums){.server = server,
                          .profile = profile,
                          .max_memory_bytes = max_memory_bytes,
                          .samples = g_array_new(FALSE, FALSE, sizeof(struct sample)),
                          .groups = numbering_create(),
                          .frames = numbering_create(),
                          .stacks = numbering_create(),
                          .stack_frames = g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    return sums;
}

void sums_destroy(struct sums *sums)
{
    if (!sums)
        return;
    g_array_unref(sums->samples);
    numbering_clear(&sums->groups);
    numbering_clear(&sums->frames);
    numbering_clear(&sums->stacks);
    g_array_unref(sums->stack_frames);
    g_free(sums);
}

static bool has_room(const struct sums *sums, GError **error)
{
    size_t bytes = profile_memory_bytes(sums->profile) + sums->samples->len * sizeof(struct sample) +
                   sums->stack_frames->len * sizeof(uint32_t) + numbering_bytes(&sums->groups) +
                   numbering_bytes(&sums->stacks) + numbering_bytes(&sums->frames);
    return scope_check_memory(bytes, sums->max_memory_bytes, error);
}

static string_id read_text(struct profile *profile, struct reader *rows)
{
    uint64_t length = reader_varint(rows);
    const uint8_t *bytes = reader_bytes(rows, length);
    return bytes ? profile_intern_bytes(profile, (const char *)bytes, length) : 0;
}

static label_set_id read_labels(struct profile *profile, struct reader *rows)
{
    g_autoptr(GArray) labels = g_array_new(FALSE, FALSE, sizeof(struct label));
    for (uint64_t left = reader_varint(rows); left && !rows->failed; left--) {
        struct label label = {.key = read_text(profile, rows)};
        g_array_append_val(labels, label);
    }
    rows->failed |= reader_varint(rows) != labels->len;
    size_t kept = 0;
    for (guint i = 0; i < labels->len; i++) {
        struct label label = {g_array_index(labels, struct label, i).key, read_text(profile, rows)};
        if (label.value)
            g_array_index(labels, struct label, kept++) = label;
    }
    return kept ? profile_add_labels(profile, &g_array_index(labels, struct label, 0), kept) : 0;
}

/* After the sums, so that it also finds the groups of rows that arrived meanwhile. */
static bool read_groups(struct sums *sums, const char *condition, struct grouping grouping, GError **error)
{
    struct reader rows;
    if (!clickhouse_select(sums->server, &rows, error,
                           "SELECT cityHash64(%s), %s, %s FROM %s.windows WHERE %s GROUP BY %s",
                           grouping.columns, grouping.keys, grouping.values, sums->server->database,
                           condition, grouping.columns))
        return false;
    while (reader_left(&rows)) {
        uint32_t number = read_number(&sums->groups, &rows);
        *numbering_value(&sums->groups, number) = read_labels(sums->profile, &rows);
        if (!has_room(sums, error))
            return false;
    }
    return clickhouse_check_rows(sums->server, &rows, error);
}

static char *sums_sql(const struct sums *sums, const struct event *event, const char *condition,
                      struct grouping grouping, bool rescale, GError **error)
{
    static const char *const columns[MEASURE_KINDS] = {"counts", "times_ns", "bytes"};
    bool is_level = event_has_trait(event->name, EVENT_IS_LEVEL);
    int64_t span_ns = MAX(profile_time_range(sums->profile).duration_ns, 1);
    g_autoptr(GString) totals = g_string_new(NULL), arrays = g_string_new("ARRAY JOIN stack_ids AS stack_id");
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++) {
        if (!(event->measures & MEASURE_BIT(measure)))
            continue;
        g_string_append_printf(totals, ", %ssum(value%u", is_level ? "toInt64(0.5 + " : "", measure);
        /* The mean over the profile's time. */
        if (is_level)
            g_string_append_printf(totals, " * if(duration_ns > 0, duration_ns / %" PRId64 ", 1)", span_ns);
        if (measure == MEASURE_COUNT && rescale)
            g_string_append_printf(totals, " * toInt64(intExp10(%u - count_decimals))",
                                   event->count_decimals);
        g_string_append(totals, is_level ? "))" : ")");
        g_string_append_printf(arrays, ", %s AS value%u", columns[measure], measure);
    }
    /* FINAL reads the table's key, which an old server repeats for each sample unless an expression has used
     * it up. */
    const char *key =
        sums->server->has_slow_final ? " + ignore(event, service, host, series, time, digest)" : "";
    /* Grouping by one number takes the server a third less time than by two. Both are hashes. */
    g_autofree char *selected = g_strdup_printf("bitXor(cityHash64(%s)%s, stack_id) AS pair, any(stack_id)%s",
                                                grouping.columns, key, totals->str);
    return scope_sum_sql(sums->server, selected, arrays->str, condition, "pair", error);
}

bool sums_read(struct sums *sums, event_id event, const char *condition, struct grouping grouping,
               bool rescale, GError **error)
{
    const struct event *description = profile_event(sums->profile, event);
    g_autofree char *sql = sums_sql(sums, description, condition, grouping, rescale, error);
    struct reader rows;
    if (!sql || !clickhouse_select(sums->server, &rows, error, "%s", sql))
        return false;
    while (reader_left(&rows)) {
        uint64_t pair = reader_le(&rows, 8), stack = reader_le(&rows, 8);
        struct sample sample = {event, numbering_add(&sums->stacks, stack),
                                .labels = numbering_add(&sums->groups, pair ^ stack)};
        for (enum measure measure = 0; measure < MEASURE_KINDS; measure++) {
            if (description->measures & MEASURE_BIT(measure))
                sample.values[measure] = (int64_t)reader_le(&rows, 8);
        }
        g_array_append_val(sums->samples, sample);
        if (!has_room(sums, error))
            return false;
    }
    return clickhouse_check_rows(sums->server, &rows, error) && read_groups(sums, condition, grouping, error);
}

static void read_stack(struct sums *sums, struct reader *rows)
{
    uint32_t number = read_number(&sums->stacks, rows), place = sums->stack_frames->len;
    uint64_t depth = reader_varint(rows);
    rows->failed |= depth > reader_left(rows) / 8 || depth >= NO_VALUE - place;
    struct reader ids = reader_slice(rows, depth * 8);
    if (rows->failed || *numbering_value(&sums->stacks, number) != NO_VALUE)
        return;
    *numbering_value(&sums->stacks, number) = place;
    g_array_set_size(sums->stack_frames, place + 1 + depth);
    uint32_t *stack = &g_array_index(sums->stack_frames, uint32_t, place);
    stack[0] = depth;
    for (uint64_t i = 1; i <= depth; i++)
        stack[i] = read_number(&sums->frames, &ids);
}

static void read_frame(struct sums *sums, struct reader *rows)
{
    uint32_t number = read_number(&sums->frames, rows);
    struct frame frame = {0};
    string_id *texts[] = {&frame.name, &frame.signature, &frame.file, &frame.module, &frame.build_id};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        *texts[i] = read_text(sums->profile, rows);
    frame.address = reader_le(rows, 8);
    frame.line = reader_le(rows, 4);
    frame.kind = reader_u8(rows);
    frame_set_stored_bits(&frame, reader_u8(rows));
    /* A later release may add kinds. */
    frame.kind = frame.kind < FRAME_KINDS ? frame.kind : FRAME_NATIVE;
    *numbering_value(&sums->frames, number) = profile_add_frame(sums->profile, &frame);
}

static int compare_ids(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* In the table's own order, so that each request reads another part of it. */
static bool look_up_all(struct sums *sums, const struct numbering *map, const char *table,
                        const char *columns, void (*read_row)(struct sums *, struct reader *), GError **error)
{
    g_autoptr(GArray) sorted = g_array_copy(map->ids);
    g_array_sort(sorted, compare_ids);
    for (size_t done = 0, count = map->ids->len; done < count; done += IDS_PER_LOOK_UP) {
        g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        g_array_append_vals(ids, &g_array_index(sorted, uint64_t, done), MIN(count - done, IDS_PER_LOOK_UP));
        struct reader rows;
        if (!clickhouse_look_up(sums->server, table, columns, "1", ids, &rows, error))
            return false;
        while (reader_left(&rows)) {
            read_row(sums, &rows);
            if (!has_room(sums, error))
                return false;
        }
        if (!clickhouse_check_rows(sums->server, &rows, error))
            return false;
    }
    return true;
}

/* False if the stack, or a frame of it, was not there. */
static bool add_stack(struct sums *sums, uint32_t number, stack_id *id)
{
    uint32_t place = *numbering_value(&sums->stacks, number);
    if (place == NO_VALUE)
        return false;
    uint32_t *stack = &g_array_index(sums->stack_frames, uint32_t, place);
    for (uint32_t i = 1; i <= stack[0]; i++) {
        stack[i] = *numbering_value(&sums->frames, stack[i]);
        if (stack[i] == NO_VALUE)
            return false;
    }
    *id = profile_add_stack(sums->profile, stack + 1, stack[0]);
    return true;
}

bool sums_finish(struct sums *sums, GError **error)
{
    if (!look_up_all(sums, &sums->stacks, "stacks", "id, frame_ids", read_stack, error) ||
        !look_up_all(sums, &sums->frames, "frames", FRAME_COLUMNS, read_frame, error))
        return false;
    g_autofree stack_id *stacks = g_new0(stack_id, sums->stacks.ids->len + 1);
    unsigned missing = 0;
    for (uint32_t number = 0; number < sums->stacks.ids->len; number++) {
        if (!add_stack(sums, number, &stacks[number])) {
            frame_id lost = profile_add_named_frame(sums->profile, MARKER_LOST, FRAME_MARKER);
            stacks[number] = profile_add_stack(sums->profile, &lost, 1);
            missing++;
        }
        if (!has_room(sums, error))
            return false;
    }
    if (missing)
        notice("the server lacks the frames of %u of the stacks, which are shown as %s", missing,
               MARKER_LOST);
    for (guint i = 0; i < sums->samples->len; i++) {
        struct sample sample = g_array_index(sums->samples, struct sample, i);
        sample.stack = stacks[sample.stack];
        sample.labels = *numbering_value(&sums->groups, sample.labels);
        if (sample.labels == NO_VALUE)
            return fail(error, "windows were dropped while they were being read; ask again");
        profile_add_sample(sums->profile, &sample);
        if (!has_room(sums, error))
            return false;
    }
    return true;
}
