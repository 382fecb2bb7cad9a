#include "capture/assemble/timeline_builder.h"

#include "base/interner.h"
#include "capture/assemble/profile_builder.h"
#include "include/turns.h"
#include "profile/model/timeline.h"

#define MAX_WAITING_RECORDS 65536

struct thread {
    uint64_t key;
    lane_id lane;
    bool has_lane;
    bool is_renamed;       /* since the last settling */
    struct tally sighting; /* the latest that names it */
    int64_t end_ns;        /* of its last turn, or 0 */
};

struct waiting {
    struct thread *thread;
    int64_t time_ns;
    bool is_tick;
    union {
        struct turn turn;
        struct timed_sample tick;
    };
};

struct timeline_builder {
    struct profile_builder *builder;
    struct profile *profile;
    struct timeline *timeline;
    int64_t unix_offset_ns;
    GHashTable *threads;     /* struct thread */
    GHashTable *pause_lanes; /* by label set */
    GArray *waiting;
    GArray *unfinished; /* struct waiting */
    GArray *kept;       /* struct kept_stretch, or NULL */
    /* These three last for one settling, since a later one may name the same IDs better. */
    GPtrArray *renamed; /* struct thread */
    struct interner *stack_keys;
    GArray *stacks; /* stack_id, numbered like the keys */
};

struct timeline_builder *timeline_builder_create(struct profile_builder *builder)
{
    struct timeline_builder *timeline = g_new(struct timeline_builder, 1);
    *timeline = (struct timeline_builder){
        .builder = builder,
        .profile = profile_builder_profile(builder),
        .timeline = profile_edit_timeline(profile_builder_profile(builder)),
        .threads = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .pause_lanes = g_hash_table_new(NULL, NULL),
        .waiting = g_array_new(FALSE, FALSE, sizeof(struct waiting)),
        .unfinished = g_array_new(FALSE, FALSE, sizeof(struct waiting)),
        .renamed = g_ptr_array_new(),
        .stack_keys = interner_create(),
        .stacks = g_array_new(FALSE, FALSE, sizeof(stack_id)),
    };
    return timeline;
}

void timeline_builder_destroy(struct timeline_builder *timeline)
{
    if (!timeline)
        return;
    g_hash_table_unref(timeline->threads);
    g_hash_table_unref(timeline->pause_lanes);
    g_array_unref(timeline->waiting);
    g_array_unref(timeline->unfinished);
    g_clear_pointer(&timeline->kept, g_array_unref);
    g_ptr_array_unref(timeline->renamed);
    interner_destroy(timeline->stack_keys);
    g_array_unref(timeline->stacks);
    g_free(timeline);
}

void timeline_builder_start(struct timeline_builder *timeline, int64_t unix_offset_ns)
{
    if (timeline)
        timeline->unix_offset_ns = unix_offset_ns;
}

/* Each of the three records opens with the thread's identity. */
static struct thread *find_thread(struct timeline_builder *timeline, const struct record *record)
{
    struct thread *thread = g_hash_table_lookup(timeline->threads, &record->header.id);
    if (thread)
        return thread;
    thread = g_new(struct thread, 1);
    *thread = (struct thread){.key = record->header.id};
    memcpy(&thread->sighting.key.thread, record->body, sizeof(struct thread_identity));
    g_hash_table_add(timeline->threads, thread);
    return thread;
}

void timeline_builder_add_record(struct timeline_builder *timeline, const struct record *record)
{
    if (!timeline)
        return;
    struct waiting waiting = {find_thread(timeline, record), (int64_t)record->header.time_ns,
                              .is_tick = record->header.kind == RECORD_TICK};
    if (record->header.kind == RECORD_WAKING_THREAD)
        return;
    memcpy(&waiting.turn, record->body, MIN(record->size, sizeof(waiting.turn)));
    g_array_append_val(
        !waiting.is_tick && waiting.turn.is_unfinished ? timeline->unfinished : timeline->waiting, waiting);
}

bool timeline_builder_is_crowded(const struct timeline_builder *timeline)
{
    return timeline && timeline->waiting->len > MAX_WAITING_RECORDS;
}

static label_set_id label_lane(struct profile *profile, const char *process, const char *pid,
                               const char *thread, const char *tid)
{
    const char *const pairs[][2] = {
        {LABEL_PROCESS, process}, {LABEL_PID, pid}, {LABEL_THREAD, thread}, {LABEL_TID, tid}};
    struct label labels[G_N_ELEMENTS(pairs)];
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        labels[i].key = profile_intern(profile, pairs[i][0]);
        labels[i].value = profile_intern(profile, pairs[i][1]);
    }
    return profile_add_labels(profile, labels, G_N_ELEMENTS(labels));
}

/* By the kernel's names alone, since a waker may be no target, of which nothing is to be read. */
static label_set_id label_identity(struct profile *profile, const struct thread_identity *identity)
{
    g_autofree char *process = g_strndup(identity->process_name, TASK_NAME_BYTES);
    g_autofree char *thread = g_strndup(identity->thread_name, TASK_NAME_BYTES);
    g_autofree char *pid = g_strdup_printf("%u", identity->pid), *tid = g_strdup_printf("%u", identity->tid);
    return label_lane(profile, process, pid, thread, tid);
}

static lane_id lane_of(struct timeline_builder *timeline, struct thread *thread)
{
    if (!thread->has_lane)
        thread->lane = timeline_add_lane(timeline->timeline,
                                         label_identity(timeline->profile, &thread->sighting.key.thread));
    thread->has_lane = true;
    return thread->lane;
}

/* A runtime's name for a thread comes with its stack, so a sighting that has none counts only for a new name.
 */
static void note_sighting(struct timeline_builder *timeline, struct thread *thread, const struct tally *tally)
{
    const struct tally *last = &thread->sighting;
    if (tally->key.user_stack < STACK_FIRST_HASH && last->value.first_ns &&
        memcmp(&last->key.thread, &tally->key.thread, sizeof(tally->key.thread)) == 0)
        return;
    thread->sighting = *tally;
    if (!thread->is_renamed)
        g_ptr_array_add(timeline->renamed, thread);
    thread->is_renamed = true;
}

static void rename_lanes(struct timeline_builder *timeline)
{
    struct profile *profile = timeline->profile;
    for (guint i = 0; i < timeline->renamed->len; i++) {
        struct thread *thread = timeline->renamed->pdata[i];
        label_set_id all = profile_builder_labels(timeline->builder, &thread->sighting);
        timeline_set_labels(timeline->timeline, lane_of(timeline, thread),
                            label_lane(profile, profile_label(profile, all, LABEL_PROCESS),
                                       profile_label(profile, all, LABEL_PID),
                                       profile_label(profile, all, LABEL_THREAD),
                                       profile_label(profile, all, LABEL_TID)));
        thread->is_renamed = false;
    }
    g_ptr_array_set_size(timeline->renamed, 0);
}

/* Of a tally of wakeup, the waker's. */
static stack_id find_stack(struct timeline_builder *timeline, const struct tally *tally)
{
    const struct count_key *key = &tally->key;
    const uint64_t ids[] = {key->user_stack, key->kernel_stack, key->detail, key->event};
    uint32_t number = interner_add(timeline->stack_keys, ids, sizeof(ids));
    if (number == timeline->stacks->len) {
        stack_id stack = key->event == EVENT_WAKEUP
                             ? profile_builder_waker_stack(timeline->builder, key->detail)
                             : profile_builder_stack(timeline->builder, tally);
        g_array_append_val(timeline->stacks, stack);
    }
    return g_array_index(timeline->stacks, stack_id, number);
}

static lane_id find_waker(struct timeline_builder *timeline, uint64_t key)
{
    if (key == THREAD_INTERRUPT)
        return INTERRUPT_WAKER;
    struct thread *thread = g_hash_table_lookup(timeline->threads, &key);
    return thread ? lane_of(timeline, thread) : NO_WAKER;
}

static void add_slice(struct timeline_builder *timeline, lane_id lane, uint64_t start_ns, uint64_t end_ns,
                      struct slice slice)
{
    slice.start_unix_ns = (int64_t)start_ns + timeline->unix_offset_ns;
    slice.duration_ns = (int64_t)(end_ns - start_ns);
    timeline_add_slice(timeline->timeline, lane, slice);
}

/* All from the thread's last turn up to this one. */
static void add_earlier(struct timeline_builder *timeline, struct thread *thread, const struct turn *turn)
{
    const struct merged_turns *merged = &turn->earlier;
    lane_id lane = lane_of(timeline, thread);
    uint64_t start_ns = turn->entered_ns - merged->running_ns - merged->runnable_ns - merged->blocked_ns;
    if (thread->end_ns)
        add_slice(timeline, lane, (uint64_t)thread->end_ns, start_ns, (struct slice){.state = SLICE_LOST});
    struct slice_times times = {(int64_t)merged->running_ns, (int64_t)merged->runnable_ns,
                                (int64_t)merged->blocked_ns};
    add_slice(timeline, lane, start_ns, turn->entered_ns,
              (struct slice){
                  .state = SLICE_MERGED, .times = times, .count = (uint32_t)MIN(merged->slices, UINT32_MAX)});
    thread->end_ns = MAX(thread->end_ns, (int64_t)turn->ended_ns);
}

static void add_turn(struct timeline_builder *timeline, struct thread *thread, const struct turn *turn)
{
    _Static_assert(SLICE_INTERRUPTIBLE + WAIT_STOPPED == SLICE_STOPPED, "the same states in the same order");
    struct tally tally = {.key = {turn->thread, turn->user_stack, turn->kernel_stack, .event = EVENT_RUNQ},
                          .value.first_ns = turn->ended_ns};
    note_sighting(timeline, thread, &tally);
    add_earlier(timeline, thread, turn);
    lane_id lane = lane_of(timeline, thread);
    stack_id stack = find_stack(timeline, &tally);
    add_slice(timeline, lane, turn->entered_ns, turn->left_ns, (struct slice){.state = SLICE_RUNNING});
    if (turn->woken_ns > turn->left_ns) {
        struct slice blocked = {.state = SLICE_INTERRUPTIBLE + turn->state,
                                .stack = stack,
                                .waker = find_waker(timeline, turn->waker_thread)};
        if (turn->waker >= STACK_FIRST_HASH)
            blocked.waker_stack =
                find_stack(timeline, &(struct tally){.key = {.detail = turn->waker, .event = EVENT_WAKEUP}});
        add_slice(timeline, lane, turn->left_ns, turn->woken_ns, blocked);
    }
    add_slice(timeline, lane, turn->woken_ns, turn->ended_ns,
              (struct slice){.state = turn->runq & RUNQ_THROTTLED ? SLICE_THROTTLED : SLICE_RUNNABLE,
                             .stack = stack});
}

static void add_tick(struct timeline_builder *timeline, const struct waiting *waiting)
{
    const struct timed_sample *tick = &waiting->tick;
    struct tally tally = {.key = {tick->thread, tick->user_stack, tick->kernel_stack, .event = EVENT_CPU},
                          .value.first_ns = (uint64_t)waiting->time_ns};
    note_sighting(timeline, waiting->thread, &tally);
    timeline_add_tick(
        timeline->timeline, lane_of(timeline, waiting->thread),
        (struct tick){waiting->time_ns + timeline->unix_offset_ns, find_stack(timeline, &tally), 1});
}

static void settle_those_in(struct timeline_builder *timeline, GArray *records, int64_t until_ns)
{
    /* A thread's records must keep their order, whatever their times. */
    guint count = 0;
    for (; count < records->len; count++) {
        const struct waiting *waiting = &g_array_index(records, struct waiting, count);
        if (waiting->time_ns > until_ns)
            break;
        if (waiting->is_tick)
            add_tick(timeline, waiting);
        else
            add_turn(timeline, waiting->thread, &waiting->turn);
    }
    g_array_remove_range(records, 0, count);
}

void timeline_builder_keep(struct timeline_builder *timeline, GArray *stretches)
{
    g_autoptr(GArray) unused = stretches;
    if (timeline && stretches) {
        unused = timeline->kept;
        timeline->kept = stretches;
    }
}

/* Again and again, since a thread may get its lane after its stretch is known. */
static void apply_kept(struct timeline_builder *timeline)
{
    if (timeline->kept)
        timeline_keep(timeline->profile, (const struct kept_stretch *)timeline->kept->data,
                      timeline->kept->len);
}

void timeline_builder_settle(struct timeline_builder *timeline, int64_t until_ns)
{
    if (!timeline)
        return;
    apply_kept(timeline);
    settle_those_in(timeline, timeline->waiting, until_ns);
    if (until_ns == INT64_MAX)
        settle_those_in(timeline, timeline->unfinished, until_ns);
    rename_lanes(timeline);
    interner_destroy(timeline->stack_keys);
    timeline->stack_keys = interner_create();
    g_array_set_size(timeline->stacks, 0);
}

void timeline_builder_add_pause(struct timeline_builder *timeline, label_set_id labels, stack_id stack,
                                int64_t start_ns, int64_t duration_ns)
{
    if (!timeline)
        return;
    struct profile *profile = timeline->profile;
    labels = label_lane(profile, profile_label(profile, labels, LABEL_PROCESS),
                        profile_label(profile, labels, LABEL_PID), THREAD_OF_PAUSES, NULL);
    void *lane;
    if (!g_hash_table_lookup_extended(timeline->pause_lanes, GUINT_TO_POINTER(labels), NULL, &lane)) {
        lane = GUINT_TO_POINTER(timeline_add_lane(timeline->timeline, labels));
        g_hash_table_insert(timeline->pause_lanes, GUINT_TO_POINTER(labels), lane);
    }
    timeline_add_slice(timeline->timeline, GPOINTER_TO_UINT(lane),
                       (struct slice){add_saturating(start_ns, timeline->unix_offset_ns), duration_ns,
                                      .state = SLICE_PAUSE, .stack = stack});
}

void timeline_builder_add_losses(struct timeline_builder *timeline, uint64_t long_turns, uint64_t ticks)
{
    if (timeline)
        timeline_add_losses(timeline->timeline, (struct timeline_losses){.long_waits = (int64_t)long_turns,
                                                                         .ticks = (int64_t)ticks});
}

void timeline_builder_finish(struct timeline_builder *timeline)
{
    if (!timeline)
        return;
    apply_kept(timeline);
    timeline_bound(timeline->timeline, TIMELINE_MAX_SLICES, TIMELINE_MAX_TICKS);
}
