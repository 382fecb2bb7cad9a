#include "import/jfr/events.h"

#include "import/jfr/stacks.h"
#include "import/samples/memo.h"

#define COUNT MEASURE_BIT(MEASURE_COUNT)
#define TIME MEASURE_BIT(MEASURE_TIME)
#define BYTES MEASURE_BIT(MEASURE_BYTES)

/* In the order in which they are offered. */
enum kind {
    KIND_CPU,
    KIND_CPU_TIME,
    KIND_WALL,
    KIND_ALLOC,
    KIND_ALLOC_TLAB,
    KIND_LIVE,
    KIND_MALLOC,
    KIND_LOCK,
    KIND_PARK,
    KIND_WAIT,
    KIND_FILE_READ,
    KIND_FILE_WRITE,
    KIND_SOCKET_READ,
    KIND_SOCKET_WRITE,
    KIND_NATIVE,
    KINDS,
    KIND_SETTING = KINDS,
    KIND_DATA_LOSS,
    KIND_THREAD_START,
    KIND_OLD_OBJECT,
    KIND_PAUSE,
    KIND_FOREIGN, /* an event of hearth's for each type, under that type's name */
};

enum {
    MAX_FOREIGN_EVENTS = 64
};

static const struct {
    const char *name;
    unsigned measures;
    enum measure default_measure;
    const char *count_unit;
} kinds[KINDS] = {
    [KIND_CPU] = {"cpu", COUNT, MEASURE_COUNT, "samples"},
    [KIND_CPU_TIME] = {"cpu-time", COUNT | TIME, MEASURE_COUNT, "samples"},
    [KIND_WALL] = {"wall", COUNT | TIME, MEASURE_TIME, "samples"},
    [KIND_ALLOC] = {"alloc", COUNT | BYTES, MEASURE_BYTES, "samples"},
    [KIND_ALLOC_TLAB] = {"alloc-tlab", COUNT | BYTES, MEASURE_BYTES, "samples"},
    [KIND_LIVE] = {"inuse", COUNT | BYTES, MEASURE_BYTES, "objects"},
    [KIND_MALLOC] = {"malloc", COUNT | BYTES, MEASURE_BYTES, "allocations"},
    [KIND_LOCK] = {"lock", COUNT | TIME, MEASURE_TIME, "waits"},
    [KIND_PARK] = {"park", COUNT | TIME, MEASURE_TIME, "waits"},
    [KIND_WAIT] = {"wait", COUNT | TIME, MEASURE_TIME, "waits"},
    [KIND_FILE_READ] = {"file-read", COUNT | TIME | BYTES, MEASURE_TIME, "calls"},
    [KIND_FILE_WRITE] = {"file-write", COUNT | TIME | BYTES, MEASURE_TIME, "calls"},
    [KIND_SOCKET_READ] = {"socket-read", COUNT | TIME | BYTES, MEASURE_TIME, "calls"},
    [KIND_SOCKET_WRITE] = {"socket-write", COUNT | TIME | BYTES, MEASURE_TIME, "calls"},
    [KIND_NATIVE] = {"native", COUNT, MEASURE_COUNT, "samples"},
};

static const struct source_event {
    const char *name, *old_path;
    enum kind kind;
    enum jfr_pause_part part; /* for KIND_PAUSE */
} source_events[] = {
    {"jdk.ExecutionSample", "vm/prof/execution_sample", .kind = KIND_CPU},
    {"jdk.CPUTimeSample", NULL, .kind = KIND_CPU_TIME},
    {"jdk.CPUTimeSamplesLost", NULL, .kind = KIND_CPU_TIME},
    {"profiler.WallClockSample", NULL, .kind = KIND_WALL},
    {"profiler.WallClockSleeping", NULL, .kind = KIND_WALL},
    {"datadog.ExecutionSample", NULL, .kind = KIND_CPU},
    {"datadog.MethodSample", NULL, .kind = KIND_WALL},
    {"jdk.ObjectAllocationSample", NULL, .kind = KIND_ALLOC},
    {"jdk.ObjectAllocationInNewTLAB", "java/object_alloc_in_new_TLAB", .kind = KIND_ALLOC_TLAB},
    {"jdk.ObjectAllocationOutsideTLAB", "java/object_alloc_outside_TLAB", .kind = KIND_ALLOC_TLAB},
    {"profiler.LiveObject", NULL, .kind = KIND_LIVE},
    {"profiler.Malloc", NULL, .kind = KIND_MALLOC},
    {"jdk.JavaMonitorEnter", "java/monitor_enter", .kind = KIND_LOCK},
    {"jdk.ThreadPark", "java/thread_park", .kind = KIND_PARK},
    {"jdk.JavaMonitorWait", "java/monitor_wait", .kind = KIND_WAIT},
    {"jdk.FileRead", "java/file_read", .kind = KIND_FILE_READ},
    {"jdk.FileWrite", "java/file_write", .kind = KIND_FILE_WRITE},
    {"jdk.SocketRead", "java/socket_read", .kind = KIND_SOCKET_READ},
    {"jdk.SocketWrite", "java/socket_write", .kind = KIND_SOCKET_WRITE},
    {"jdk.NativeMethodSample", NULL, .kind = KIND_NATIVE},
    {"jdk.ActiveSetting", NULL, .kind = KIND_SETTING},
    {"jdk.DataLoss", NULL, .kind = KIND_DATA_LOSS},
    {"jdk.ThreadStart", NULL, .kind = KIND_THREAD_START},
    {"jdk.OldObjectSample", NULL, .kind = KIND_OLD_OBJECT},
    {"jdk.GCPhasePause", "vm/gc/phases/pause", KIND_PAUSE, JFR_COLLECTOR_PAUSE},
    {"jdk.GarbageCollection", "vm/gc/collector/garbage_collection", KIND_PAUSE, JFR_COLLECTION},
    {"jdk.ExecuteVMOperation", NULL, KIND_PAUSE, JFR_OPERATION},
    {"jdk.SafepointBegin", NULL, KIND_PAUSE, JFR_SAFEPOINT_BEGIN},
};

static const struct source_event foreign_event = {.kind = KIND_FOREIGN};

struct pass {
    struct jfr_import *import;
    struct jfr_chunk *chunk;
    struct jfr_stacks *stacks;
    struct memo *known_sums; /* places in `sums` */
    GArray *sums;
    bool present[KINDS];
    bool added[KINDS];
    event_id events[KINDS];

    /* async-profiler's settings, which the JDK does not write. */
    bool is_async_profiler;
    const char *sampled; /* its event= */
    bool wall_as_well;   /* its wall= */
    int64_t interval_ns, wall_interval_ns;
};

static bool has_field(const struct jfr_type *type, enum jfr_role role)
{
    for (guint i = 0; type->fields && i < type->fields->len; i++) {
        if (g_array_index(type->fields, struct jfr_field, i).role == role)
            return true;
    }
    return false;
}

/* Most of the JDK's own events have a stack too, but tell of the JVM's housekeeping: they must be asked for.
 */
static bool is_foreign_sample(const struct pass *pass, const struct jfr_type *type, struct substring name)
{
    bool is_the_jdks = pass->chunk->is_old || substring_starts(name, "jdk.");
    return name.length && has_field(type, JFR_STACK) &&
           (!is_the_jdks || substring_find(name, "Sample") ||
            g_strcmp0(type->name, pass->import->wanted_event) == 0);
}

static void mark_wanted_types(const struct pass *pass)
{
    struct jfr_chunk *chunk = pass->chunk;
    for (guint i = 0; i < chunk->types->len; i++) {
        struct jfr_type *type = chunk->types->pdata[i];
        struct substring name = substring_of(type->name ? type->name : "");
        substring_take_prefix(&name, "com.oracle.");
        type->use = is_foreign_sample(pass, type, name) ? &foreign_event : NULL;
        /* It can be had under its own name too. */
        if (type->use && substring_is(name, "jdk.OldObjectSample") &&
            g_strcmp0(type->name, pass->import->wanted_event) == 0)
            continue;
        for (size_t k = 0; k < G_N_ELEMENTS(source_events); k++) {
            const char *wanted = chunk->is_old ? source_events[k].old_path : source_events[k].name;
            if (wanted && substring_is(name, wanted))
                type->use = &source_events[k];
        }
    }
}

static void read_setting(struct pass *pass, const struct jfr_record *setting)
{
    g_autoptr(GString) name_text = g_string_new(NULL);
    g_autoptr(GString) value_text = g_string_new(NULL);
    struct substring name = jfr_text(pass->chunk, setting->values[JFR_NAME], name_text);
    struct substring value = jfr_text(pass->chunk, setting->values[JFR_VALUE], value_text);
    if (substring_is(name, "event")) {
        pass->is_async_profiler = true;
        pass->sampled = profile_string(pass->import->profile, intern_substring(pass->import->profile, value));
    } else if (substring_is(name, "interval")) {
        substring_to_number(value, &pass->interval_ns);
    } else if (substring_is(name, "wall")) {
        pass->wall_as_well = substring_to_number(value, &pass->wall_interval_ns);
    }
}

static bool is_datadogs(const struct source_event *event)
{
    return event->name && g_str_has_prefix(event->name, "datadog.");
}

static void note_presence(struct pass *pass, const struct source_event *event)
{
    pass->present[event->kind] = true;
    pass->import->has_jdk_cpu_samples |= event->kind == KIND_CPU && !is_datadogs(event);
}

/* Constants and settings may follow the events that need them, so they have a pass of their own. */
static bool survey(struct pass *pass, struct reader *events)
{
    const uint64_t old_data_loss = 2;
    uint64_t id;
    struct jfr_record record = {0};
    for (struct reader body; jfr_next_event(pass->chunk, events, &id, &body);) {
        if (id == JFR_CHECKPOINT_EVENT && !jfr_read_checkpoint(pass->chunk, body))
            return false;
        const struct jfr_type *type = jfr_find_type(pass->chunk, JFR_EVENT_TYPES, id);
        const struct source_event *event = type ? type->use : NULL;
        if (pass->chunk->is_old ? id == old_data_loss : event && event->kind == KIND_DATA_LOSS)
            pass->import->data_losses++;
        else if (event && event->kind < KINDS)
            note_presence(pass, event);
        else if (!event || event->kind >= KIND_OLD_OBJECT ||
                 !jfr_read_record(pass->chunk, &body, type, &record))
            continue;
        else if (event->kind == KIND_THREAD_START)
            jfr_weights_note_thread_start(pass->import->weights, record.values[JFR_THREAD].number);
        else
            read_setting(pass, &record);
    }
    return !events->failed;
}

static bool samples_wall(const struct pass *pass)
{
    return g_strcmp0(pass->sampled, "wall") == 0;
}

/* The kind that a source event's samples go to in this chunk. */
static enum kind actual_kind(const struct pass *pass, enum kind kind)
{
    /* The JDK can record allocations in two ways at once, which must not be added. */
    if (kind == KIND_ALLOC_TLAB && !pass->import->has_allocation_samples)
        return KIND_ALLOC;
    /* async-profiler records a park only where it is a wait for a lock. */
    if (kind == KIND_PARK && pass->is_async_profiler)
        return KIND_LOCK;
    return kind;
}

static int64_t wall_interval_ns(const struct pass *pass)
{
    return pass->wall_interval_ns || !samples_wall(pass) ? pass->wall_interval_ns : pass->interval_ns;
}

static event_id event_of(struct pass *pass, enum kind kind)
{
    static const char *const cpu_clocks[] = {"", "cpu", "itimer", "ctimer", "cpu-clock", "wall", NULL};
    if (pass->added[kind])
        return pass->events[kind];
    struct event event = {
        .name = kinds[kind].name,
        .measures = kinds[kind].measures,
        .default_measure = kinds[kind].default_measure,
        .count_unit = kinds[kind].count_unit,
    };
    if (kind == KIND_CPU && pass->sampled && !g_strv_contains(cpu_clocks, pass->sampled))
        event.name = pass->sampled;
    if (kind == KIND_WALL)
        event.period = wall_interval_ns(pass);
    pass->added[kind] = true;
    pass->events[kind] = profile_add_event(pass->import->profile, &event);
    /* Without a stated interval, samples cannot be turned into time. */
    if (kind == KIND_WALL && !event.period) {
        struct event *wall = profile_edit_event(pass->import->profile, pass->events[kind]);
        wall->measures = COUNT;
        wall->default_measure = MEASURE_COUNT;
        profile_scale(pass->import->profile, pass->events[kind], MEASURE_TIME, 0);
    }
    return pass->events[kind];
}

static event_id foreign_event_of(const struct pass *pass, const struct jfr_type *type)
{
    bool is_timed = has_field(type, JFR_DURATION);
    struct event event = {
        .name = type->name, .measures = is_timed ? COUNT | TIME : COUNT, .count_unit = "events"};
    return profile_add_event(pass->import->profile, &event);
}

static int64_t number_in(const struct jfr_record *record, enum jfr_role role)
{
    return MAX((int64_t)record->values[role].number, 0);
}

static int64_t duration_ns_of(const struct jfr_chunk *chunk, const struct jfr_record *record)
{
    return jfr_ticks_to_ns(chunk, chunk->is_old
                                      ? number_in(record, JFR_END_TIME) - number_in(record, JFR_START_TIME)
                                      : number_in(record, JFR_DURATION));
}

static void set_values(const struct pass *pass, enum kind kind, const struct jfr_record *record,
                       struct sample *sample)
{
    unsigned measures = profile_event(pass->import->profile, sample->event)->measures;
    /* The weight of Datadog's CPU and wall-clock samples is a number of samples, not of bytes. */
    enum jfr_role counted = is_datadogs(record->type->use) ? JFR_BYTES : JFR_SAMPLES;
    int64_t count = record->values[counted].field ? number_in(record, counted) : 1;
    sample->values[MEASURE_COUNT] = count;
    if (measures & TIME)
        sample->values[MEASURE_TIME] = kind == KIND_WALL ? multiply_saturating(count, wall_interval_ns(pass))
                                                         : duration_ns_of(pass->chunk, record);
    /* The object that opened a new TLAB stands for all that went into it. */
    if (measures & BYTES)
        sample->values[MEASURE_BYTES] =
            number_in(record, number_in(record, JFR_TLAB_BYTES) ? JFR_TLAB_BYTES : JFR_BYTES);
}

static window_id slice_of(const struct pass *pass, const struct jfr_record *record)
{
    const struct jfr_chunk *chunk = pass->chunk;
    if (!pass->import->by_time)
        return 0;
    int64_t ticks = number_in(record, record->values[JFR_START_TIME].field ? JFR_START_TIME : JFR_END_TIME);
    int64_t offset_ns = add_saturating(chunk->start_unix_ns - pass->import->start_unix_ns,
                                       jfr_ticks_to_ns(chunk, ticks - MAX(chunk->start_ticks, 0)));
    return add_time_slice(pass->import->profile, pass->import->start_unix_ns, offset_ns);
}

/* The sum that an event goes into. Finding that by the event's own keys spares a look-up in each pool. */
static struct sample *find_sum(struct pass *pass, enum kind kind, const struct jfr_record *record,
                               GError **error)
{
    window_id window = slice_of(pass, record);
    const uint64_t key[] = {(uint64_t)record->type->number << 32 | kind,
                            window,
                            record->values[JFR_STACK].number,
                            record->values[JFR_THREAD].number,
                            record->values[JFR_CLASS].number,
                            record->values[JFR_STATE].number};
    size_t count;
    const uint32_t *known =
        memo_find(pass->known_sums, (struct substring){(const char *)key, sizeof(key)}, &count);
    if (known)
        return &g_array_index(pass->sums, struct sample, *known);

    struct sample sample = {.event = kind == KIND_FOREIGN ? foreign_event_of(pass, record->type)
                                                          : event_of(pass, kind),
                            .window = window};
    bool allocates = (kind >= KIND_ALLOC && kind <= KIND_LIVE) || kind == KIND_FOREIGN;
    bool locks = kind >= KIND_LOCK && kind <= KIND_WAIT;
    if (!jfr_event_stack(pass->stacks, record, allocates, &sample.stack, error))
        return NULL;
    sample.labels = kind == KIND_WALL
                        ? jfr_event_labels(pass->stacks, record, LABEL_STATE, JFR_STATE)
                        : jfr_event_labels(pass->stacks, record, locks ? "class" : NULL, JFR_CLASS);
    memo_add(pass->known_sums, &pass->sums->len, 1);
    g_array_append_val(pass->sums, sample);
    return &g_array_index(pass->sums, struct sample, pass->sums->len - 1);
}

static bool add_sample(struct pass *pass, enum kind kind, const struct jfr_record *record, GError **error)
{
    struct sample *sum = find_sum(pass, kind, record, error);
    if (!sum)
        return false;
    struct sample sample = {.event = sum->event};
    set_values(pass, kind, record, &sample);
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
        sum->values[measure] = add_saturating(sum->values[measure], sample.values[measure]);
    if (((const struct source_event *)record->type->use)->kind == KIND_ALLOC)
        jfr_weights_note_sample(pass->import->weights, record->values[JFR_THREAD].number,
                                number_in(record, JFR_START_TIME), sample.values[MEASURE_BYTES],
                                (size_t)(sum - (struct sample *)pass->sums->data));
    return true;
}

/* Before it had an event for them, async-profiler wrote wall-clock samples as execution samples with a state.
 * Where it took no others, those of running threads are the CPU samples too. */
static bool add_execution_sample(struct pass *pass, const struct jfr_record *record, GError **error)
{
    const char *state =
        profile_string(pass->import->profile, jfr_event_name(pass->stacks, record, JFR_STATE));
    bool asleep = pass->is_async_profiler && strcmp(state, "SLEEPING") == 0;
    bool wall_alone = asleep || (pass->wall_as_well && !samples_wall(pass) && strcmp(state, "RUNNABLE") == 0);
    return (wall_alone || add_sample(pass, KIND_CPU, record, error)) &&
           (!(wall_alone || samples_wall(pass)) || add_sample(pass, KIND_WALL, record, error));
}

/* hearth cannot know these to be whole or to matter, so one that is damaged does not refuse the file. */
static bool add_foreign_sample(struct pass *pass, const struct jfr_type *type, struct reader *body,
                               struct jfr_record *record, GError **error)
{
    const struct profile *profile = pass->import->profile;
    event_id known;
    bool has_room = profile_event_count(profile) < KINDS + MAX_FOREIGN_EVENTS ||
                    profile_find_event(profile, type->name, &known);
    if (!has_room || !jfr_read_record(pass->chunk, body, type, record)) {
        pass->import->unread_events++;
        return true;
    }
    return !jfr_find_constant(pass->chunk, record->values[JFR_STACK]) ||
           add_sample(pass, KIND_FOREIGN, record, error);
}

static bool note_old_object(struct pass *pass, const struct jfr_record *record, GError **error)
{
    struct jfr_import *import = pass->import;
    if (number_in(record, JFR_START_TIME) != import->dump_ticks)
        g_array_set_size(import->old_objects, 0);
    import->dump_ticks = number_in(record, JFR_START_TIME);
    struct jfr_record sampled = *record, object = {0};
    const struct jfr_constant *constant = jfr_find_constant(pass->chunk, record->values[JFR_OBJECT]);
    if (constant)
        jfr_constant_record(pass->chunk, constant, &object);
    sampled.values[JFR_CLASS] = object.values[JFR_TYPE];
    struct sample sample = {.event = event_of(pass, KIND_LIVE),
                            .labels = jfr_event_labels(pass->stacks, record, NULL, JFR_CLASS),
                            .window = slice_of(pass, record),
                            .values = {1, [MEASURE_BYTES] = number_in(record, JFR_BYTES)}};
    /* Older JDKs give no size. */
    if (!record->values[JFR_BYTES].field) {
        struct event *event = profile_edit_event(import->profile, sample.event);
        event->measures = COUNT;
        event->default_measure = MEASURE_COUNT;
    }
    if (!jfr_event_stack(pass->stacks, &sampled, true, &sample.stack, error))
        return false;
    g_array_append_val(import->old_objects, sample);
    return true;
}

static void note_pause(const struct pass *pass, enum jfr_pause_part part, const struct jfr_record *record)
{
    static const enum jfr_role naming_roles[] = {[JFR_COLLECTOR_PAUSE] = JFR_NAME,
                                                 [JFR_COLLECTION] = JFR_CAUSE,
                                                 [JFR_OPERATION] = JFR_OPERATION_NAME,
                                                 [JFR_SAFEPOINT_BEGIN] = JFR_UNUSED};
    if (part == JFR_OPERATION && !record->values[JFR_AT_SAFEPOINT].number)
        return;
    g_autoptr(GString) text = g_string_new(NULL);
    struct jfr_pause_event event = {
        .part = part,
        .id = record->values[JFR_PAUSE_ID].number,
        .start_ns = jfr_ticks_to_ns(pass->chunk, number_in(record, JFR_START_TIME)),
        .duration_ns = duration_ns_of(pass->chunk, record),
        .window = slice_of(pass, record),
    };
    if (naming_roles[part] != JFR_UNUSED)
        event.name = intern_substring(pass->import->profile,
                                      jfr_text(pass->chunk, record->values[naming_roles[part]], text));
    jfr_pauses_note(pass->import->pauses, &event);
}

static bool add_event(struct pass *pass, const struct jfr_type *type, struct reader *body,
                      struct jfr_record *record, GError **error)
{
    const struct source_event *event = type->use;
    /* Two samplers of the same CPU time must not be added. */
    bool is_second_sampler =
        event->kind == KIND_CPU && is_datadogs(event) && pass->import->has_jdk_cpu_samples;
    if (event == &foreign_event || is_second_sampler)
        return add_foreign_sample(pass, type, body, record, error);
    if (event->kind >= KINDS && event->kind < KIND_OLD_OBJECT)
        return true;
    if (!jfr_read_record(pass->chunk, body, type, record))
        return fail(error, "a %s event is damaged", event->name);
    if (event->kind == KIND_OLD_OBJECT)
        return note_old_object(pass, record, error);
    if (event->kind == KIND_PAUSE) {
        note_pause(pass, event->part, record);
        return true;
    }
    return event->kind == KIND_CPU ? add_execution_sample(pass, record, error)
                                   : add_sample(pass, actual_kind(pass, event->kind), record, error);
}

bool jfr_add_events(struct jfr_import *import, struct jfr_chunk *chunk, GError **error)
{
    AUTO(jfr_stacks) stacks = jfr_stacks_create(chunk, import->profile);
    AUTO(memo) known_sums = memo_create();
    g_autoptr(GArray) sums = g_array_new(FALSE, FALSE, sizeof(struct sample));
    struct pass pass = {
        .import = import, .chunk = chunk, .stacks = stacks, .known_sums = known_sums, .sums = sums};
    mark_wanted_types(&pass);
    struct reader events = jfr_reader_at(chunk, chunk->events_position);
    if (!survey(&pass, &events))
        return fail(error, "an event or a constant pool is damaged near its byte %zu", events.position);
    import->has_allocation_samples |= pass.present[KIND_ALLOC];
    if (samples_wall(&pass) && pass.present[KIND_CPU]) {
        pass.present[KIND_WALL] = true;
        pass.present[KIND_CPU] = false; /* until a running thread is found */
    }
    for (enum kind kind = 0; kind < KINDS; kind++) {
        if (pass.present[kind])
            event_of(&pass, actual_kind(&pass, kind));
    }

    events = jfr_reader_at(chunk, chunk->events_position);
    uint64_t id;
    struct jfr_record record = {0};
    for (struct reader body; jfr_next_event(chunk, &events, &id, &body);) {
        const struct jfr_type *type = jfr_find_type(chunk, JFR_EVENT_TYPES, id);
        if (type && type->use && !add_event(&pass, type, &body, &record, error)) {
            g_prefix_error(error, "before its byte %zu: ", events.position);
            return false;
        }
    }
    import->capped_bytes =
        add_saturating(import->capped_bytes, jfr_weights_cap(import->weights, (struct sample *)sums->data));
    for (guint i = 0; i < sums->len; i++)
        profile_add_sample(import->profile, &g_array_index(sums, struct sample, i));
    return true;
}
