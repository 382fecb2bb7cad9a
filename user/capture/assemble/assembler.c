#include "capture/assemble/assembler.h"

#include "base/clock.h"
#include "capture/assemble/longest_waits.h"
#include "capture/assemble/tally_labels.h"
#include "capture/load/settings.h"
#include "profile/model/copier.h"

#define NOT_LOST LOSS_CAUSES

struct assembler {
    struct known *known;
    struct generated *generated;
    struct profile *profile;
    struct copier *copier;
    struct tally_labels *labels;
    uint64_t codes;
    event_id events[EVENT_CODES];
    GArray *frames;              /* of the stack being put together, outermost first */
    GArray *samples;             /* of the open window */
    struct longest_waits *waits; /* NULL unless they are listed */
    int64_t unsent_waits;
    GHashTable *unwoken; /* struct unwoken_wait */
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

struct assembler *assembler_create(const struct capture_options *options, const struct choice *choice,
                                   const struct code_view *code, struct known *known,
                                   struct generated *generated, const struct profile *dictionary)
{
    struct assembler *assembler = g_new0(struct assembler, 1);
    assembler->known = known;
    assembler->generated = generated;
    assembler->profile = profile_create();
    assembler->copier = copier_create(assembler->profile, dictionary);
    assembler->labels = tally_labels_create(options, code, known, assembler->profile);
    assembler->codes = choice->codes;
    assembler->frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
    assembler->samples = g_array_new(FALSE, FALSE, sizeof(struct sample));
    assembler->waits = settings_lists_waits(options, choice) ? longest_waits_create() : NULL;
    assembler->unwoken = g_hash_table_new_full(g_int64_hash, g_int64_equal, destroy_unwoken_wait, NULL);
    enum event_code event_code;
    for (const char *const *name = choice->names; *name && choice_find(choice, *name, &event_code); name++) {
        struct event event = event_describe(*name);
        event.period = event_code == EVENT_CPU ? NS_PER_S / options->frequency_hz : 0;
        assembler->events[event_code] = profile_add_event(assembler->profile, &event);
    }
    return assembler;
}

void assembler_destroy(struct assembler *assembler)
{
    if (!assembler)
        return;
    tally_labels_destroy(assembler->labels);
    copier_destroy(assembler->copier);
    profile_destroy(assembler->profile);
    g_array_unref(assembler->frames);
    g_array_unref(assembler->samples);
    longest_waits_destroy(assembler->waits);
    g_hash_table_unref(assembler->unwoken);
    g_free(assembler);
}

static void push_marker(struct assembler *assembler, const char *name)
{
    frame_id id = profile_add_named_frame(assembler->profile, name, FRAME_MARKER);
    g_array_append_val(assembler->frames, id);
}

/* Those of its frames from `outer` inwards, down to `inner`. */
static void push_frames(struct assembler *assembler, const struct known_item *stack, uint32_t outer,
                        uint32_t inner)
{
    if (outer <= inner)
        return;
    guint at = assembler->frames->len;
    g_array_set_size(assembler->frames, at + (outer - inner));
    while (outer-- > inner)
        g_array_index(assembler->frames, frame_id, at++) =
            copier_frame(assembler->copier, stack->frames[outer]);
}

static enum loss_cause find_stack(struct assembler *assembler, uint64_t id, enum record_kind kind,
                                  const struct known_item **stack)
{
    _Static_assert(STACK_LOST_THROTTLED - STACK_LOST_MAP_FULL == LOSS_THROTTLED,
                   "the same causes in the same order");
    *stack = id >= STACK_FIRST_HASH ? known_find(assembler->known, id, kind) : NULL;
    if (*stack || id == STACK_NONE)
        return NOT_LOST;
    return id <= STACK_LOST_THROTTLED ? (enum loss_cause)(id - STACK_LOST_MAP_FULL) : LOSS_WALK_FAILED;
}

/* With `traced`, the kernel stack was taken by a tracepoint's program, whose own frames are left out. */
static enum loss_cause push_stacks(struct assembler *assembler, uint64_t user_id, uint64_t kernel_id,
                                   bool traced)
{
    const struct known_item *user, *kernel;
    enum loss_cause user_loss = find_stack(assembler, user_id, RECORD_USER_STACK, &user);
    enum loss_cause kernel_loss = find_stack(assembler, kernel_id, RECORD_KERNEL_STACK, &kernel);
    if (user_loss != NOT_LOST || kernel_loss != NOT_LOST)
        push_marker(assembler, MARKER_LOST);
    if (user)
        push_frames(assembler, user, user->depth, 0);
    if (kernel && kernel->depth == KERNEL_STACK_MAX_WORDS)
        push_marker(assembler, MARKER_TRUNCATED);
    if (kernel)
        push_frames(assembler, kernel, kernel->depth, traced ? kernel->tracing_depth : 0);
    return user_loss != NOT_LOST ? user_loss : kernel_loss;
}

static void push_waker(struct assembler *assembler, uint64_t id)
{
    push_marker(assembler, MARKER_WAKER);
    const struct known_item *item = known_find(assembler->known, id, RECORD_WAKER);
    if (!item) {
        push_marker(assembler, id == WAKER_NOT_YET ? "[still asleep]" : NAME_UNKNOWN);
        return;
    }
    const struct waker *waker = &item->waker;
    const struct known_item *kernel = known_find(assembler->known, waker->kernel_stack, RECORD_KERNEL_STACK);
    if (kernel && kernel->interrupt_depth) {
        push_marker(assembler, "[interrupt]");
        push_frames(assembler, kernel, kernel->interrupt_depth, kernel->tracing_depth);
        return;
    }
    g_autofree char *name = g_strndup(waker->name, sizeof(waker->name));
    push_marker(assembler, name);
    push_stacks(assembler, waker->user_stack, waker->kernel_stack, true);
}

static void push_event_frames(struct assembler *assembler, const struct count_key *key)
{
    const struct event_source *source = event_source_of(key->event);
    /* A loss that has no thread has no detail either. */
    const char *last_frame = source->last_frame && key->thread.process ? source->last_frame(key) : NULL;
    if (last_frame)
        push_marker(assembler, last_frame);
    if (key->event == EVENT_WAKEUP)
        push_waker(assembler, key->detail);
}

static struct sample make_sample(struct assembler *assembler, const struct tally *tally,
                                 enum loss_cause *loss)
{
    const struct count_key *key = &tally->key;
    bool traced = !event_source_of(key->event)->interrupts;
    g_array_set_size(assembler->frames, 0);
    *loss = push_stacks(assembler, key->user_stack, key->kernel_stack, traced);
    push_event_frames(assembler, key);
    generated_name_reused(assembler->generated, assembler->profile, assembler->frames,
                          (int64_t)tally->value.first_ns);
    return (struct sample){
        .event = assembler->events[key->event],
        .stack = profile_add_stack(assembler->profile, (const frame_id *)assembler->frames->data,
                                   assembler->frames->len),
        .labels = tally_labels_find(assembler->labels, tally),
        .values = {(int64_t)tally->value.count, (int64_t)tally->value.time_ns, (int64_t)tally->value.bytes},
    };
}

/* Of the wake-up that make_sample has just put together. */
static stack_id stack_before_waker(struct assembler *assembler)
{
    const frame_id *frames = (const frame_id *)assembler->frames->data;
    frame_id marker = profile_add_named_frame(assembler->profile, MARKER_WAKER, FRAME_MARKER);
    guint depth = 0;
    while (frames[depth] != marker)
        depth++;
    return profile_add_stack(assembler->profile, frames, depth);
}

static uint64_t wait_key(const struct tally *wait)
{
    return hash_word(wait->key.thread.tid, wait->started_ns);
}

static void hold_unwoken_part(struct assembler *assembler, const struct tally *tally, struct sample part)
{
    struct unwoken_wait *wait = g_hash_table_lookup(assembler->unwoken, &(uint64_t){wait_key(tally)});
    if (!wait) {
        stack_id stack = stack_before_waker(assembler);
        wait = g_new(struct unwoken_wait, 1);
        *wait =
            (struct unwoken_wait){wait_key(tally), stack, g_array_new(FALSE, FALSE, sizeof(struct sample))};
        g_hash_table_add(assembler->unwoken, wait);
    }
    part.window = profile_window_count(assembler->profile);
    g_array_append_val(wait->parts, part);
}

static void add_unwoken_parts(struct assembler *assembler, const struct unwoken_wait *wait, uint64_t waker)
{
    size_t depth;
    const frame_id *frames = profile_stack(assembler->profile, wait->stack, &depth);
    g_array_append_vals(g_array_set_size(assembler->frames, 0), frames, (guint)depth);
    push_waker(assembler, waker);
    stack_id stack = profile_add_stack(assembler->profile, (const frame_id *)assembler->frames->data,
                                       assembler->frames->len);
    for (guint i = 0; i < wait->parts->len; i++) {
        struct sample *part = &g_array_index(wait->parts, struct sample, i);
        part->stack = stack;
        profile_add_sample(assembler->profile, part);
    }
}

void assembler_add(struct assembler *assembler, const struct tally *tally)
{
    if (tally->key.event >= EVENT_CODES || !(assembler->codes & EVENT_BIT(tally->key.event)) ||
        !(tally->value.count | tally->value.time_ns | tally->value.bytes))
        return;
    enum loss_cause loss;
    struct sample sample = make_sample(assembler, tally, &loss);
    if (tally->key.event == EVENT_WAKEUP && tally->started_ns)
        hold_unwoken_part(assembler, tally, sample);
    else
        g_array_append_val(assembler->samples, sample);
    struct event *event = profile_edit_event(assembler->profile, sample.event);
    event->weighted |= tally->key.weighted != 0;
    if (loss != NOT_LOST)
        event->lost[loss] += sample.values[MEASURE_COUNT];
}

void assembler_add_unmeasured(struct assembler *assembler, enum event_code event, enum stack_id cause,
                              uint64_t count)
{
    profile_edit_event(assembler->profile, assembler->events[event])->lost[cause - STACK_LOST_MAP_FULL] +=
        (int64_t)count;
}

void assembler_add_unsent_waits(struct assembler *assembler, uint64_t count)
{
    assembler->unsent_waits += (int64_t)count;
}

static void list_wait(struct assembler *assembler, const struct tally *wait)
{
    enum loss_cause loss;
    struct single_wait single = {
        .sample = make_sample(assembler, wait, &loss),
        .start_unix_ns = clock_unix_ns() - clock_monotonic_ns() + (int64_t)wait->started_ns,
    };
    single.sample.window = profile_window_count(assembler->profile);
    single.waiting_stack = stack_before_waker(assembler);
    longest_waits_add(assembler->waits, &single);
}

uint64_t assembler_add_wait(struct assembler *assembler, const struct tally *wait)
{
    const struct unwoken_wait *earlier = g_hash_table_lookup(assembler->unwoken, &(uint64_t){wait_key(wait)});
    if (earlier) {
        add_unwoken_parts(assembler, earlier, wait->key.detail);
        g_hash_table_remove(assembler->unwoken, earlier);
    }
    if (!assembler->waits)
        return 0;
    if (wait->value.time_ns >= SHORTEST_LISTED_WAIT_NS)
        list_wait(assembler, wait);
    return longest_waits_threshold_ns(assembler->waits);
}

void assembler_end_window(struct assembler *assembler, struct window window)
{
    window_id id = profile_add_window(assembler->profile, window);
    for (guint i = 0; i < assembler->samples->len; i++) {
        struct sample *sample = &g_array_index(assembler->samples, struct sample, i);
        sample->window = id;
        profile_add_sample(assembler->profile, sample);
    }
    g_array_set_size(assembler->samples, 0);
}

struct profile *assembler_finish(struct assembler *assembler)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, assembler->unwoken);
    for (void *wait; g_hash_table_iter_next(&iterator, &wait, NULL);) {
        /* One that the last window has no part of is over, and the news of its end was lost. */
        const GArray *parts = ((const struct unwoken_wait *)wait)->parts;
        bool goes_on = g_array_index(parts, struct sample, parts->len - 1).window + 1 >=
                       profile_window_count(assembler->profile);
        add_unwoken_parts(assembler, wait, goes_on ? WAKER_NOT_YET : WAKER_UNKNOWN);
    }
    if (assembler->waits)
        longest_waits_finish(assembler->waits, assembler->unsent_waits, assembler->profile);
    return g_steal_pointer(&assembler->profile);
}
