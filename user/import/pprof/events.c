#include <inttypes.h>

#include "base/clock.h"
#include "import/pprof/pprof.h"
#include "profile/model/recording.h"

enum {
    MAX_COUNT_DECIMALS = 18,
    MAX_FACTS = 256,
};

static const char *text_field(struct pprof_header *header, const struct profile *profile,
                              struct reader message, uint64_t number)
{
    return profile_string(profile, pprof_string(header, wire_number(message, number)));
}

static struct pprof_column *column_at(const struct pprof_header *header, size_t index)
{
    return &g_array_index(header->columns, struct pprof_column, index);
}

static bool add_recorded_event(struct pprof_header *header, struct reader message, struct profile *profile)
{
    uint64_t measures = wire_number(message, RECORDING_EVENT_MEASURES);
    uint64_t default_measure = wire_number(message, RECORDING_EVENT_DEFAULT_MEASURE);
    uint64_t decimals = wire_number(message, RECORDING_EVENT_COUNT_DECIMALS);
    uint64_t column = wire_number(message, RECORDING_EVENT_FIRST_COLUMN);
    if (default_measure >= MEASURE_KINDS || !(measures & MEASURE_BIT(default_measure)) ||
        decimals > MAX_COUNT_DECIMALS)
        return false;
    struct event event = {
        .name = text_field(header, profile, message, RECORDING_EVENT_NAME),
        .measures = measures & (MEASURE_BIT(MEASURE_KINDS) - 1),
        .default_measure = (enum measure)default_measure,
        .count_unit = text_field(header, profile, message, RECORDING_EVENT_COUNT_UNIT),
        .count_decimals = (unsigned)decimals,
        .period = (int64_t)wire_number(message, RECORDING_EVENT_PERIOD),
        .weighted = wire_number(message, RECORDING_EVENT_WEIGHTED),
    };
    g_autoptr(GArray) lost = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (struct wire_field field; wire_find(&message, RECORDING_EVENT_LOST, &field);)
        message.failed |= !wire_append_numbers(field, lost);
    for (guint cause = 0; cause < MIN(lost->len, LOSS_CAUSES); cause++)
        event.lost[cause] = g_array_index(lost, int64_t, cause);

    event_id id = profile_add_event(profile, &event);
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++) {
        if (!(event.measures & MEASURE_BIT(measure)))
            continue;
        if (column >= header->columns->len)
            return false;
        *column_at(header, column++) =
            (struct pprof_column){.used = true, .event = id, .measure = measure, .factor = 1};
    }
    return !message.failed;
}

static bool add_recording(struct pprof_header *header, struct profile *profile, GError **error)
{
    struct reader recording = header->recording;
    uint64_t version = wire_number(recording, RECORDING_FORMAT_VERSION);
    if (version > RECORDING_VERSION)
        return fail(error,
                    "this recording has format version %" PRIu64 ", and this hearth reads up to %d; use a "
                    "newer hearth",
                    version, RECORDING_VERSION);
    size_t facts = 0;
    for (struct wire_field field; wire_next(&recording, &field);) {
        if (field.number == RECORDING_EVENT) {
            recording.failed |= !add_recorded_event(header, field.bytes, profile);
        } else if (field.number == RECORDING_WINDOW) {
            struct window window = {(int64_t)wire_number(field.bytes, RECORDING_WINDOW_START_UNIX_NS),
                                    (int64_t)wire_number(field.bytes, RECORDING_WINDOW_DURATION_NS)};
            profile_add_window(profile, window);
        } else if (field.number == RECORDING_FACT && facts++ < MAX_FACTS) {
            profile_set_fact(profile, text_field(header, profile, field.bytes, PPROF_LABEL_KEY),
                             text_field(header, profile, field.bytes, PPROF_LABEL_STRING));
        }
    }
    return !recording.failed || fail(error, "the recording's list of events is damaged");
}

static enum measure measure_of_unit(const char *unit, int64_t *factor)
{
    static const struct {
        const char *name, *short_name;
        enum measure measure;
        int64_t factor;
    } units[] = {
        {"nanosecond", "ns", MEASURE_TIME, 1},
        {"microsecond", "us", MEASURE_TIME, NS_PER_US},
        {"millisecond", "ms", MEASURE_TIME, NS_PER_MS},
        {"second", "s", MEASURE_TIME, NS_PER_S},
        {"byte", "b", MEASURE_BYTES, 1},
        {"kilobyte", "kb", MEASURE_BYTES, 1 << 10},
        {"megabyte", "mb", MEASURE_BYTES, 1 << 20},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        *factor = units[i].factor;
        if (g_ascii_strncasecmp(unit, units[i].name, strlen(units[i].name)) == 0 ||
            g_ascii_strcasecmp(unit, units[i].short_name) == 0)
            return units[i].measure;
    }
    *factor = 1;
    return MEASURE_COUNT;
}

static bool is_plain_count(const char *type)
{
    return g_strv_contains((const char *const[]){"samples", "sample", "count", "", NULL}, type);
}

/* Whether the first column counts what the second weighs: samples and cpu, alloc_objects and alloc_space. */
static bool are_pair(const struct pprof_column *count, const struct pprof_column *weight)
{
    return count->measure == MEASURE_COUNT && weight->measure != MEASURE_COUNT &&
           (is_plain_count(count->type) || g_str_has_suffix(count->type, "objects") ||
            strcmp(count->type, "contentions") == 0 || strcmp(count->type, weight->type) == 0);
}

static const char *event_name_of(const char *type, const char *period_type)
{
    static const char *const names[][2] = {
        {"alloc_space", "alloc"}, {"space", "alloc"},    {"inuse_space", "inuse"}, {"delay", "lock"},
        {"time", "wall"},         {"wallclock", "wall"}, {"wall-time", "wall"},    {"cpu-time", "cpu"},
    };
    if (is_plain_count(type))
        type = is_plain_count(period_type) ? "cpu" : period_type;
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (strcmp(type, names[i][0]) == 0)
            return names[i][1];
    }
    return type;
}

static const char *count_unit_of(const struct pprof_column *column, const struct event *usual)
{
    if (is_plain_count(column->type))
        return "samples";
    if (!is_plain_count(column->unit))
        return column->unit;
    return event_kind_find(usual->name) ? usual->count_unit : column->type;
}

/* Makes one event of the columns from `first` to `last`, which are one or a pair. */
static void add_foreign_event(struct pprof_header *header, struct pprof_column *first,
                              struct pprof_column *last, bool keep_name, struct profile *profile)
{
    const char *period_type = text_field(header, profile, header->period_type, PPROF_VALUE_TYPE_NAME);
    const char *name = keep_name ? last->type : event_name_of(last->type, period_type);
    event_id id;
    g_autofree char *numbered = g_strdup_printf("%s-%td", name, last - column_at(header, 0) + 1);
    struct event event = event_describe(profile_find_event(profile, name, &id) ? numbered : name);
    event.measures = MEASURE_BIT(first->measure) | MEASURE_BIT(last->measure);
    if (!event_kind_find(event.name) || !(event.measures & MEASURE_BIT(event.default_measure)))
        event.default_measure = last->measure;
    if (first->measure == MEASURE_COUNT)
        event.count_unit = count_unit_of(first, &event);
    int64_t factor;
    if (measure_of_unit(text_field(header, profile, header->period_type, PPROF_VALUE_TYPE_UNIT), &factor) ==
        MEASURE_TIME)
        event.period = multiply_saturating(MAX(header->period, 0), factor);
    first->event = last->event = profile_add_event(profile, &event);
    first->used = last->used = true;
}

static void bind_column(struct pprof_header *header, size_t index, const char *wanted,
                        struct profile *profile)
{
    struct pprof_column *column = column_at(header, index);
    struct pprof_column *before = index ? column - 1 : NULL;
    struct pprof_column *after = index + 1 < header->columns->len ? column + 1 : NULL;
    if (column->used)
        return;
    if (g_strcmp0(column->type, wanted) == 0 && !event_kind_find(wanted))
        add_foreign_event(header, column, column, true, profile);
    else if (before && !before->used && are_pair(before, column))
        add_foreign_event(header, before, column, false, profile);
    else if (after && !after->used && are_pair(column, after))
        add_foreign_event(header, column, after, false, profile);
    else
        add_foreign_event(header, column, column, false, profile);
}

static bool add_foreign(struct pprof_header *header, const char *wanted, struct profile *profile,
                        GError **error)
{
    size_t count = header->columns->len;
    if (count == 0)
        return fail(error, "this pprof profile has no sample types");
    /* pprof shows the default sample type or else the last, so that one becomes the first event. */
    const char *default_type = profile_string(profile, pprof_string(header, header->default_type));
    size_t shown = count - 1;
    for (size_t i = 0; i < count; i++) {
        struct pprof_column *column = column_at(header, i);
        column->measure = measure_of_unit(column->unit, &column->factor);
        if (*default_type && strcmp(column->type, default_type) == 0)
            shown = i;
    }
    for (size_t i = 0; wanted && i < count; i++) {
        if (strcmp(column_at(header, i)->type, wanted) == 0)
            shown = i;
    }
    bind_column(header, shown, wanted, profile);
    for (size_t i = 0; i < count; i++)
        bind_column(header, i, wanted, profile);
    if (header->time_ns > 0 || header->duration_ns > 0)
        profile_add_window(profile, (struct window){MAX(header->time_ns, 0), MAX(header->duration_ns, 0)});
    return true;
}

bool pprof_add_events(struct pprof_header *header, const char *wanted, struct profile *profile,
                      GError **error)
{
    return header->is_recording ? add_recording(header, profile, error)
                                : add_foreign(header, wanted, profile, error);
}
