#include "capture/assemble/profile_builder.h"

#include "base/clock.h"
#include "capture/assemble/longest_waits.h"
#include "capture/assemble/shares.h"
#include "capture/assemble/tally_labels.h"
#include "capture/load/settings.h"
#include "profile/model/copier.h"
#include "profile/model/lock_wait.h"

#define NOT_LOST LOSS_CAUSES
/* A profile is copied when perf maps name it, and when the agent adds its labels; and the store encodes it.
 */
#define COPIES_OF_PROFILE 3
/* In the table of labels, and in the profile's of samples. */
#define BYTES_PER_SAMPLE 128

struct profile_builder {
    struct stack_table *stack_table;
    struct runtimes *runtimes;
    struct profile *profile;
    struct copier *copier;
    struct tally_labels *labels;
    uint64_t codes;
    event_id events[EVENT_CODES];
    GArray *frames;              /* of the stack being put together, outermost first */
    GArray *samples;             /* of the open window */
    struct shares *shares;       /* of the open window */
    struct longest_waits *waits; /* NULL unless they are listed */
    struct timeline_builder *timeline;
    struct lock_join *locks;
    int64_t unsent_waits;
    GHashTable *unwoken; /* struct unwoken_wait */
    struct memory_pool *pool;
    size_t charged_bytes;
    size_t sample_count;
    size_t shared_count;   /* tallies that `shares` has been given in this window */
    size_t foreseen_bytes; /* what those will add to the profile, so that the window can end in time */
};

/* The time that a wait has had in windows that ended before its waker was known. */
struct unwoken_wait {
    uint64_t key;   /* of its thread and its start */
    stack_id stack; /* the sleeper's */
    GArray *parts;  /* struct sample */
};

static void destroy_unwoken_wait(void *wait)
{
    g_array_unref(((struct unwoken_wait *)wait)->parts);
    g_free(wait);
}

struct profile_builder *profile_builder_create(const struct capture_options *options,
                                               const struct event_set *event_set,
                                               const struct code_view *code, struct stack_table *stack_table,
                                               const struct profile *dictionary, struct memory_pool *pool)
{
    struct profile_builder *builder = g_new0(struct profile_builder, 1);
    builder->stack_table = stack_table;
    builder->pool = pool;
    builder->runtimes = code->runtimes;
    builder->profile = profile_create();
    builder->copier = copier_create(builder->profile, dictionary);
    builder->labels = tally_labels_create(options, code, stack_table, builder->profile, builder->copier);
    builder->codes = event_set->codes;
    builder->frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
    builder->samples = g_array_new(FALSE, FALSE, sizeof(struct sample));
    builder->shares = shares_create(settings_accounts_by_thread(options));
    builder->waits = settings_lists_waits(options, event_set) ? longest_waits_create() : NULL;
    builder->timeline = settings_keeps_timeline(options, event_set) ? timeline_builder_create(builder) : NULL;
    builder->locks = lock_join_create(builder->profile);
    builder->unwoken = g_hash_table_new_full(g_int64_hash, g_int64_equal, destroy_unwoken_wait, NULL);
    enum event_code event_code;
    for (const char *const *name = event_set->names; *name && event_set_find(event_set, *name, &event_code);
         name++) {
        struct event event = event_describe(*name);
        event.period = event_code == EVENT_CPU ? NS_PER_S / options->frequency_hz : 0;
        builder->events[event_code] = profile_add_event(builder->profile, &event);
    }
    return builder;
}

void profile_builder_destroy(struct profile_builder *builder)
{
    if (!builder)
        return;
    memory_pool_give_back(builder->pool, builder->charged_bytes);
    tally_labels_destroy(builder->labels);
    copier_destroy(builder->copier);
    profile_destroy(builder->profile);
    g_array_unref(builder->frames);
    g_array_unref(builder->samples);
    shares_destroy(builder->shares);
    longest_waits_destroy(builder->waits);
    timeline_builder_destroy(builder->timeline);
    lock_join_destroy(builder->locks);
    g_hash_table_unref(builder->unwoken);
    g_free(builder);
}

static void push_marker(struct profile_builder *builder, const char *name)
{
    frame_id id = profile_add_named_frame(builder->profile, name, FRAME_MARKER);
    g_array_append_val(builder->frames, id);
}

/* Those of its frames from `outer` inwards, down to `inner`. */
static void push_frames(struct profile_builder *builder, const struct stack_entry *stack, uint32_t outer,
                        uint32_t inner)
{
    if (outer <= inner)
        return;
    guint at = builder->frames->len;
    g_array_set_size(builder->frames, at + (outer - inner));
    while (outer-- > inner)
        g_array_index(builder->frames, frame_id, at++) = copier_frame(builder->copier, stack->frames[outer]);
}

static enum loss_cause find_stack(struct profile_builder *builder, uint64_t id, enum record_kind kind,
                                  const struct stack_entry **stack)
{
    _Static_assert(STACK_LOST_THROTTLED - STACK_LOST_MAP_FULL == LOSS_THROTTLED,
                   "the same causes in the same order");
    *stack = id >= STACK_FIRST_HASH ? stack_table_find(builder->stack_table, id, kind) : NULL;
    if (*stack || id == STACK_NONE || id == STACK_NOT_SAMPLED)
        return NOT_LOST;
    if (id <= STACK_LOST_THROTTLED)
        return (enum loss_cause)(id - STACK_LOST_MAP_FULL);
    return stack_table_has_refused(builder->stack_table) ? LOSS_NO_MEMORY : LOSS_WALK_FAILED;
}

/* What is wrong with a sample's stacks. */
struct flaws {
    enum loss_cause loss;
    bool is_incomplete;
    enum stop_reason stop_reason; /* if so */
};

/* With `traced`, the kernel stack was taken by a tracepoint's program, whose own frames are left out. */
static struct flaws push_stacks(struct profile_builder *builder, uint64_t user_id, uint64_t kernel_id,
                                bool traced)
{
    const struct stack_entry *user, *kernel;
    enum loss_cause user_loss = find_stack(builder, user_id, RECORD_USER_STACK, &user);
    enum loss_cause kernel_loss = find_stack(builder, kernel_id, RECORD_KERNEL_STACK, &kernel);
    if (user_loss != NOT_LOST || kernel_loss != NOT_LOST)
        push_marker(builder, MARKER_LOST);
    if (user_id == STACK_NOT_SAMPLED)
        push_marker(builder, MARKER_NOT_SAMPLED);
    if (user)
        push_frames(builder, user, user->depth, 0);
    if (kernel && kernel->depth == KERNEL_STACK_MAX_WORDS)
        push_marker(builder, MARKER_TRUNCATED);
    if (kernel)
        push_frames(builder, kernel, kernel->depth, traced ? kernel->tracing_depth : 0);
    struct flaws flaws = {.loss = user_loss != NOT_LOST ? user_loss : kernel_loss};
    if (user) {
        flaws.is_incomplete = user->is_incomplete;
        flaws.stop_reason = user->stop_reason;
    }
    return flaws;
}

static void push_waker(struct profile_builder *builder, uint64_t id)
{
    push_marker(builder, MARKER_WAKER);
    const struct stack_entry *item = stack_table_find(builder->stack_table, id, RECORD_WAKER);
    if (!item) {
        push_marker(builder, id == WAKER_NOT_YET ? MARKER_STILL_ASLEEP : NAME_UNKNOWN);
        return;
    }
    const struct waker *waker = &item->waker;
    const struct stack_entry *kernel =
        stack_table_find(builder->stack_table, waker->kernel_stack, RECORD_KERNEL_STACK);
    if (kernel && kernel->interrupt_depth) {
        push_marker(builder, MARKER_INTERRUPT);
        push_frames(builder, kernel, kernel->interrupt_depth, kernel->tracing_depth);
        return;
    }
    g_autofree char *name = g_strndup(waker->name, sizeof(waker->name));
    push_marker(builder, name);
    push_frames(builder, item, item->depth, 0);
    push_stacks(builder, waker->user_stack, waker->kernel_stack, true);
}

static void push_event_frames(struct profile_builder *builder, const struct count_key *key)
{
    const struct event_source *source = event_source_of(key->event);
    if (source->trim_stack)
        source->trim_stack(builder->profile, builder->frames);
    if (source->detail_is_stack && key->detail) {
        const struct stack_entry *tail =
            stack_table_find(builder->stack_table, key->detail, RECORD_USER_STACK);
        if (tail)
            push_frames(builder, tail, tail->depth, 0);
        else
            push_marker(builder, NAME_UNKNOWN);
    }
    /* A loss that has no thread has no detail either. */
    const char *last_frame = source->last_frame && key->thread.process ? source->last_frame(key) : NULL;
    if (last_frame)
        push_marker(builder, last_frame);
    if (key->event == EVENT_WAKEUP)
        push_waker(builder, key->detail);
}

static struct sample make_sample(struct profile_builder *builder, const struct tally *tally,
                                 struct flaws *flaws)
{
    const struct count_key *key = &tally->key;
    bool traced = !event_source_of(key->event)->interrupts;
    g_array_set_size(builder->frames, 0);
    *flaws = push_stacks(builder, key->user_stack, key->kernel_stack, traced);
    push_event_frames(builder, key);
    runtimes_name_reused(builder->runtimes, builder->profile, builder->frames,
                         (int64_t)tally->value.first_ns);
    return (struct sample){
        .event = builder->events[key->event],
        .stack = profile_add_stack(builder->profile, (const frame_id *)builder->frames->data,
                                   builder->frames->len),
        .labels = tally_labels_find(builder->labels, tally),
        .values = {(int64_t)tally->value.count, (int64_t)tally->value.time_ns, (int64_t)tally->value.bytes},
    };
}

/* Of the wake-up that make_sample has just put together. */
static stack_id stack_before_waker(struct profile_builder *builder)
{
    const frame_id *frames = (const frame_id *)builder->frames->data;
    frame_id marker = profile_add_named_frame(builder->profile, MARKER_WAKER, FRAME_MARKER);
    guint depth = 0;
    while (frames[depth] != marker)
        depth++;
    return profile_add_stack(builder->profile, frames, depth);
}

static uint64_t wait_key(const struct tally *wait)
{
    return hash_word(wait->key.thread.tid, wait->started_ns);
}

static void hold_unwoken_part(struct profile_builder *builder, const struct tally *tally, struct sample part)
{
    struct unwoken_wait *wait = g_hash_table_lookup(builder->unwoken, &(uint64_t){wait_key(tally)});
    if (!wait) {
        stack_id stack = stack_before_waker(builder);
        wait = g_new(struct unwoken_wait, 1);
        *wait =
            (struct unwoken_wait){wait_key(tally), stack, g_array_new(FALSE, FALSE, sizeof(struct sample))};
        g_hash_table_add(builder->unwoken, wait);
    }
    part.window = profile_window_count(builder->profile);
    g_array_append_val(wait->parts, part);
}

static void add_unwoken_parts(struct profile_builder *builder, const struct unwoken_wait *wait,
                              uint64_t waker)
{
    size_t depth;
    const frame_id *frames = profile_stack(builder->profile, wait->stack, &depth);
    g_array_append_vals(g_array_set_size(builder->frames, 0), frames, (guint)depth);
    push_waker(builder, waker);
    stack_id stack =
        profile_add_stack(builder->profile, (const frame_id *)builder->frames->data, builder->frames->len);
    for (guint i = 0; i < wait->parts->len; i++) {
        struct sample *part = &g_array_index(wait->parts, struct sample, i);
        part->stack = stack;
        profile_add_sample(builder->profile, part);
    }
}

static void charge(struct profile_builder *builder)
{
    size_t profile_bytes = profile_memory_bytes(builder->profile) + builder->sample_count * BYTES_PER_SAMPLE +
                           builder->foreseen_bytes + lock_join_memory_bytes(builder->locks);
    /* An array of tallies may be half empty. */
    memory_pool_recharge(builder->pool, &builder->charged_bytes,
                         COPIES_OF_PROFILE * profile_bytes +
                             builder->shared_count * 2 * sizeof(struct tally));
}

/* With no stack and no thread, all of an event's make one sample. */
static void add_without_room(struct profile_builder *builder, const struct tally *tally)
{
    frame_id marker = profile_add_named_frame(builder->profile, MARKER_LOST, FRAME_MARKER);
    struct sample sample = {
        .event = builder->events[tally->key.event],
        .stack = profile_add_stack(builder->profile, &marker, 1),
        .labels = profile_with_label(builder->profile, 0, LABEL_PROCESS, NAME_UNKNOWN),
        .window = profile_window_count(builder->profile),
        .values = {(int64_t)tally->value.count, (int64_t)tally->value.time_ns, (int64_t)tally->value.bytes},
    };
    profile_add_sample(builder->profile, &sample);
    profile_edit_event(builder->profile, sample.event)->lost[LOSS_NO_MEMORY] += sample.values[MEASURE_COUNT];
    memory_pool_note_shortage(builder->pool);
}

static void add_sample(const struct tally *tally, void *data)
{
    struct profile_builder *builder = data;
    if (!memory_pool_has_room(builder->pool, 0)) {
        add_without_room(builder, tally);
        return;
    }
    struct flaws flaws;
    struct sample sample = make_sample(builder, tally, &flaws);
    bool has_lock = tally->key.event == EVENT_LOCK && tally->key.detail;
    if (has_lock && !lock_join_add_sample(builder->locks, tally->key.detail, &sample))
        return;
    const struct event_source *source = event_source_of(tally->key.event);
    if (source->is_counted_elsewhere &&
        source->is_counted_elsewhere(&tally->key, builder->profile, builder->frames))
        return;
    if (tally->key.event == EVENT_WAKEUP && tally->started_ns)
        hold_unwoken_part(builder, tally, sample);
    else if (!has_lock)
        g_array_append_val(builder->samples, sample);
    struct event *event = profile_edit_event(builder->profile, sample.event);
    event->weighted |= tally->key.basis != BASIS_EXACT || tally->key.user_stack == STACK_NOT_SAMPLED;
    if (flaws.loss != NOT_LOST)
        event->lost[flaws.loss] += sample.values[MEASURE_COUNT];
    if (flaws.is_incomplete)
        event->incomplete[flaws.stop_reason] += sample.values[MEASURE_COUNT];
    builder->sample_count++;
    charge(builder);
}

void profile_builder_add(struct profile_builder *builder, const struct tally *tally)
{
    const struct count_key *key = &tally->key;
    if (key->event >= EVENT_CODES || !(builder->codes & EVENT_BIT(key->event)) ||
        !(tally->value.count | tally->value.time_ns | tally->value.bytes))
        return;
    const struct event_source *source = event_source_of(key->event);
    /* A sleeper is charged in every window, but has a count only when it has been met anew. */
    size_t new_depth =
        tally->value.count ? stack_table_note_sample(builder->stack_table, key->user_stack) : 0;
    if (key->basis != BASIS_ESTIMATE && key->basis != BASIS_TOTAL) {
        add_sample(tally, builder);
        return;
    }
    shares_add(builder->shares, tally, source->account_detail ? source->account_detail(key) : key->detail);
    builder->shared_count++;
    builder->foreseen_bytes += BYTES_PER_SAMPLE + new_depth * sizeof(frame_id);
    charge(builder);
}

struct profile *profile_builder_profile(const struct profile_builder *builder)
{
    return builder->profile;
}

void profile_builder_add_reading(struct profile_builder *builder, const struct tally *identity,
                                 const struct reading *reading)
{
    struct tally tally = *identity;
    tally.key.event = reading->event;
    tally.value = (struct count_value){(uint64_t)reading->values[MEASURE_COUNT],
                                       (uint64_t)reading->values[MEASURE_TIME],
                                       (uint64_t)reading->values[MEASURE_BYTES], identity->value.first_ns};
    if (!memory_pool_has_room(builder->pool, 0)) {
        add_without_room(builder, &tally);
        return;
    }
    struct sample sample = {builder->events[reading->event], reading->stack,
                            tally_labels_find(builder->labels, &tally),
                            .window = profile_window_count(builder->profile)};
    memcpy(sample.values, reading->values, sizeof(sample.values));
    if (!tally.key.thread.tid)
        sample.labels = profile_with_label(builder->profile, sample.labels, LABEL_THREAD,
                                           reading->thread ? reading->thread : "[all threads]");
    if (!reading->single_start_ns) {
        profile_add_sample(builder->profile, &sample);
        charge(builder);
    } else if (builder->waits) {
        timeline_builder_add_pause(builder->timeline, sample.labels, sample.stack, reading->single_start_ns,
                                   sample.values[MEASURE_TIME]);
        sample.labels = profile_with_label(builder->profile, sample.labels, LABEL_STATE, STATE_PAUSE);
        int64_t start_unix_ns = clock_unix_ns() - clock_monotonic_ns() + reading->single_start_ns;
        longest_waits_add(builder->waits, &(struct single_wait){sample, sample.stack, start_unix_ns});
    }
}

void profile_builder_add_unmeasured(struct profile_builder *builder, enum event_code event,
                                    enum stack_id cause, uint64_t count)
{
    profile_edit_event(builder->profile, builder->events[event])->lost[cause - STACK_LOST_MAP_FULL] +=
        (int64_t)count;
}

void profile_builder_add_unsent_waits(struct profile_builder *builder, uint64_t count)
{
    builder->unsent_waits += (int64_t)count;
}

static void list_wait(struct profile_builder *builder, const struct tally *wait)
{
    struct flaws flaws;
    struct single_wait single = {
        .sample = make_sample(builder, wait, &flaws),
        .start_unix_ns = clock_unix_ns() - clock_monotonic_ns() + (int64_t)wait->started_ns,
    };
    single.sample.window = profile_window_count(builder->profile);
    single.waiting_stack = stack_before_waker(builder);
    longest_waits_add(builder->waits, &single);
}

uint64_t profile_builder_add_wait(struct profile_builder *builder, const struct tally *wait)
{
    const struct unwoken_wait *earlier = g_hash_table_lookup(builder->unwoken, &(uint64_t){wait_key(wait)});
    if (earlier) {
        add_unwoken_parts(builder, earlier, wait->key.detail);
        g_hash_table_remove(builder->unwoken, earlier);
    }
    if (!builder->waits)
        return 0;
    if (wait->value.time_ns >= SHORTEST_LISTED_WAIT_NS)
        list_wait(builder, wait);
    return longest_waits_threshold_ns(builder->waits);
}

struct timeline_builder *profile_builder_timeline(const struct profile_builder *builder)
{
    return builder->timeline;
}

label_set_id profile_builder_labels(struct profile_builder *builder, const struct tally *tally)
{
    return tally_labels_find(builder->labels, tally);
}

stack_id profile_builder_stack(struct profile_builder *builder, const struct tally *tally)
{
    struct flaws flaws;
    return make_sample(builder, tally, &flaws).stack;
}

stack_id profile_builder_waker_stack(struct profile_builder *builder, uint64_t id)
{
    const struct stack_entry *item = stack_table_find(builder->stack_table, id, RECORD_WAKER);
    if (!item)
        return 0;
    const struct stack_entry *kernel =
        stack_table_find(builder->stack_table, item->waker.kernel_stack, RECORD_KERNEL_STACK);
    g_array_set_size(builder->frames, 0);
    if (kernel && kernel->interrupt_depth)
        push_frames(builder, kernel, kernel->interrupt_depth, kernel->tracing_depth);
    else
        push_stacks(builder, item->waker.user_stack, item->waker.kernel_stack, true);
    return profile_add_stack(builder->profile, (const frame_id *)builder->frames->data, builder->frames->len);
}

struct lock_join *profile_builder_lock_join(const struct profile_builder *builder)
{
    return builder->locks;
}

void profile_builder_add_lock_wait(struct profile_builder *builder, const struct tally *tally,
                                   const struct waited_lock *wait)
{
    struct tally numbered = *tally;
    numbered.key.detail =
        memory_pool_has_room(builder->pool, 0) ? lock_join_add_wait(builder->locks, wait) : 0;
    profile_builder_add(builder, &numbered);
}

stack_id profile_builder_holder_stack(struct profile_builder *builder, const struct hold_record *record,
                                      bool has_frames)
{
    charge(builder);
    if (!memory_pool_has_room(builder->pool, 0))
        return 0;
    const struct count_key *key = &record->holder.key;
    g_autofree char *comm = g_strndup(key->thread.thread_name, TASK_NAME_BYTES);
    const char *name = record->is_target
                           ? profile_label(builder->profile,
                                           tally_labels_find(builder->labels, &record->holder), LABEL_THREAD)
                           : NULL;
    g_array_set_size(builder->frames, 0);
    push_marker(builder, name ? name : *comm ? comm : NAME_UNKNOWN);
    if (has_frames)
        push_stacks(builder, key->user_stack, STACK_NONE, false);
    runtimes_name_reused(builder->runtimes, builder->profile, builder->frames,
                         (int64_t)record->holder.value.first_ns);
    return profile_add_stack(builder->profile, (const frame_id *)builder->frames->data, builder->frames->len);
}

void profile_builder_end_window(struct profile_builder *builder, struct window window)
{
    builder->foreseen_bytes = 0;
    charge(builder);
    shares_settle(builder->shares, add_sample, builder);
    builder->shared_count = 0;
    lock_join_end_window(builder->locks);
    window_id id = profile_add_window(builder->profile, window);
    for (guint i = 0; i < builder->samples->len; i++) {
        struct sample *sample = &g_array_index(builder->samples, struct sample, i);
        sample->window = id;
        profile_add_sample(builder->profile, sample);
    }
    g_array_set_size(builder->samples, 0);
}

struct profile *profile_builder_finish(struct profile_builder *builder)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, builder->unwoken);
    for (void *wait; g_hash_table_iter_next(&iterator, &wait, NULL);) {
        /* One that the last window has no part of is over, and the news of its end was lost. */
        const GArray *parts = ((const struct unwoken_wait *)wait)->parts;
        bool goes_on = g_array_index(parts, struct sample, parts->len - 1).window + 1 >=
                       profile_window_count(builder->profile);
        add_unwoken_parts(builder, wait, goes_on ? WAKER_NOT_YET : WAKER_UNKNOWN);
    }
    if (builder->waits)
        longest_waits_finish(builder->waits, builder->unsent_waits, builder->profile);
    lock_join_finish(builder->locks);
    timeline_builder_finish(builder->timeline);
    return g_steal_pointer(&builder->profile);
}
