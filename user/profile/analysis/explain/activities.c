#include "profile/analysis/explain/activities.h"

#include <math.h>
#include <string.h>

struct sample_reader {
    const struct profile *profile;
    struct places *places;
    const struct event_row **rows; /* by event; NULL for those that are not read */
    bool has_cpu_time, has_offcpu;
};

struct event_row {
    const char *event;
    enum measure measure;
    enum activity activity; /* unless there is a judge */
    enum activity (*judge)(struct sample_reader *reader, const struct sample *sample);
    const char *unless; /* an event that says the same better */
};

static uint32_t signs_of(struct sample_reader *reader, const struct sample *sample)
{
    return place_of_stack(reader->places, sample->stack)->signs;
}

static bool has_label(const struct sample_reader *reader, const struct sample *sample, const char *key,
                      const char *value)
{
    return g_strcmp0(profile_label(reader->profile, sample->labels, key), value) == 0;
}

static enum activity judge_cpu(struct sample_reader *reader, const struct sample *sample)
{
    uint32_t signs = signs_of(reader, sample);
    if (signs & (SIGN_COMPILER | SIGN_COLLECTOR))
        return signs & SIGN_COMPILER ? ACTIVITY_COMPILING : ACTIVITY_COLLECTING;
    if (signs & SIGN_ALLOCATOR)
        return ACTIVITY_ALLOCATING;
    if (reader->has_cpu_time && signs & (SIGN_FAULT | SIGN_FLUSH))
        return signs & SIGN_FAULT ? ACTIVITY_FAULTING : ACTIVITY_DISK;
    return ACTIVITY_COMPUTING;
}

static enum activity judge_runnable(struct sample_reader *reader, const struct sample *sample)
{
    uint32_t signs = signs_of(reader, sample);
    if (signs & SIGN_COMPILER)
        return ACTIVITIES;
    return signs & SIGN_THROTTLED ? ACTIVITY_THROTTLED : ACTIVITY_RUNNABLE;
}

static enum activity judge_blocked(struct sample_reader *reader, const struct sample *sample)
{
    const struct place *place = place_of_stack(reader->places, sample->stack);
    uint32_t signs = place->signs;
    /* The kernel's threads wait on behalf of others, whose own waits show. */
    if (place->owner == OWNER_KERNEL || signs & SIGN_ACCEPT || places_is_idle(reader->places, sample->stack))
        return ACTIVITY_IDLE;
    if (signs & (SIGN_FAULT | SIGN_DISK))
        return signs & SIGN_FAULT ? ACTIVITY_FAULTING : ACTIVITY_DISK;
    if (signs & (SIGN_SAFEPOINT | SIGN_COLLECTOR))
        return ACTIVITY_STOPPED;
    if (signs & (SIGN_LOCK | SIGN_GIL))
        return ACTIVITY_LOCKING;
    if (signs & SIGN_SLEEP)
        return ACTIVITY_SLEEPING;
    if (signs & (SIGN_SOCKET | SIGN_CLIENT) && !(signs & SIGN_SEMAPHORE))
        return ACTIVITY_SOCKET;
    return has_label(reader, sample, LABEL_STATE, "stopped") ? ACTIVITY_STOPPED : ACTIVITY_PARKED;
}

/* A goroutine that runs, or is in a system call, has a thread, and the events of threads know more of it. */
static enum activity judge_goroutine(struct sample_reader *reader, const struct sample *sample)
{
    bool is_parked =
        has_label(reader, sample, LABEL_STATE, "waiting") || has_label(reader, sample, LABEL_STATE, "leaked");
    return is_parked || (!reader->has_offcpu && has_label(reader, sample, LABEL_STATE, "syscall"))
               ? judge_blocked(reader, sample)
               : ACTIVITIES;
}

static enum activity judge_lock(struct sample_reader *reader, const struct sample *sample)
{
    return places_is_idle(reader->places, sample->stack) ? ACTIVITIES : ACTIVITY_LOCK_WAIT;
}

static enum activity judge_fault(struct sample_reader *reader, const struct sample *sample)
{
    return has_label(reader, sample, "fault", "major") ? ACTIVITY_MAJOR_FAULT : ACTIVITIES;
}

static enum activity judge_send(struct sample_reader *reader, const struct sample *sample)
{
    return has_label(reader, sample, LABEL_CONNECTION, CONNECTION_OPENED)     ? ACTIVITY_ASKING
           : has_label(reader, sample, LABEL_CONNECTION, CONNECTION_ACCEPTED) ? ACTIVITY_ANSWERING
                                                                              : ACTIVITIES;
}

static enum activity judge_receive(struct sample_reader *reader, const struct sample *sample)
{
    enum activity send = judge_send(reader, sample);
    return send == ACTIVITY_ASKING ? ACTIVITY_ANSWERED : send == ACTIVITY_ANSWERING ? ACTIVITY_ASKED : send;
}

static const struct event_row event_rows[] = {
    {"cpu", MEASURE_TIME, .judge = judge_cpu, .unless = "cpu-time"},
    {"cpu-time", MEASURE_TIME, .judge = judge_cpu},
    {"runq", MEASURE_TIME, .judge = judge_runnable},
    {"offcpu", MEASURE_TIME, .judge = judge_blocked},
    {EVENT_NAME_TASKS, MEASURE_TIME, .judge = judge_goroutine},
    {EVENT_NAME_LOCK, MEASURE_TIME, .judge = judge_lock},
    {"wakeup", MEASURE_TIME, .activity = ACTIVITY_WOKEN},
    {"pause", MEASURE_TIME, .activity = ACTIVITY_PAUSE},
    {"alloc", MEASURE_BYTES, .activity = ACTIVITY_BYTES_ALLOCATED},
    {"malloc", MEASURE_BYTES, .activity = ACTIVITY_BYTES_ALLOCATED},
    {"faults", MEASURE_COUNT, .judge = judge_fault},
    {"tcp-connect", MEASURE_COUNT, .activity = ACTIVITY_CONNECTING},
    {"tcp-send", MEASURE_COUNT, .judge = judge_send},
    {"tcp-receive", MEASURE_COUNT, .judge = judge_receive},
    /* Other tools'. */
    {"wall", MEASURE_TIME, .judge = judge_blocked, .unless = "offcpu"},
    {"park", MEASURE_TIME, .judge = judge_blocked, .unless = "wall"},
    {"socket-read", MEASURE_TIME, ACTIVITY_SOCKET, .unless = "wall"},
    {"socket-write", MEASURE_TIME, ACTIVITY_SOCKET, .unless = "wall"},
    {"file-read", MEASURE_TIME, .judge = judge_blocked, .unless = "wall"},
    {"file-write", MEASURE_TIME, .activity = ACTIVITY_DISK},
};

static bool is_cpu(const struct event_row *row)
{
    return row->judge == judge_cpu;
}

struct sample_reader *sample_reader_create(const struct profile *profile, struct places *places)
{
    struct sample_reader *reader = g_new(struct sample_reader, 1);
    event_id id;
    *reader = (struct sample_reader){
        profile, places, g_new0(const struct event_row *, profile_event_count(profile)), .has_cpu_time = true,
        .has_offcpu = profile_find_event(profile, "offcpu", &id)};
    for (const struct event_row *row = event_rows; row < event_rows + G_N_ELEMENTS(event_rows); row++) {
        if ((row->unless && profile_find_event(profile, row->unless, &id)) ||
            !profile_find_event(profile, row->event, &id))
            continue;
        bool has_measure = profile_event(profile, id)->measures & MEASURE_BIT(row->measure);
        if (is_cpu(row))
            reader->has_cpu_time = has_measure && profile_time_range(profile).duration_ns > 0;
        reader->rows[id] = has_measure || is_cpu(row) ? row : NULL;
    }
    return reader;
}

void sample_reader_destroy(struct sample_reader *reader)
{
    g_free(reader->rows);
    g_free(reader);
}

bool sample_reader_has_cpu_time(const struct sample_reader *reader)
{
    return reader->has_cpu_time;
}

bool sample_reader_reads(const struct sample_reader *reader, event_id event)
{
    return reader->rows[event] != NULL;
}

bool sample_read(struct sample_reader *reader, const struct sample *sample, struct reading *reading)
{
    const struct event_row *row = reader->rows[sample->event];
    if (!row)
        return false;
    /* perf samples the kernel's idle task too. */
    if (is_cpu(row) && !reader->has_offcpu && has_label(reader, sample, LABEL_PROCESS, "swapper"))
        return false;
    bool is_counted = is_cpu(row) && !reader->has_cpu_time;
    *reading = (struct reading){
        .activity = row->judge ? row->judge(reader, sample) : row->activity,
        .amount = (double)sample->values[is_counted ? MEASURE_COUNT : row->measure],
        .is_on_cpu = is_cpu(row),
        .is_of_goroutine = row->judge == judge_goroutine,
    };
    if (is_counted)
        reading->amount /= exp10(profile_event(reader->profile, sample->event)->count_decimals);
    reading->is_actors_time = row->measure == MEASURE_TIME && !is_counted && row->judge != judge_lock &&
                              row->activity < ACTIVITY_LOCK_WAIT;
    return reading->amount > 0 && (reading->is_actors_time || reading->activity != ACTIVITIES);
}
