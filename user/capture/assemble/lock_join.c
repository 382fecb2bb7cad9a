#include "capture/assemble/lock_join.h"

#include "capture/assemble/lock_marker.h"
#include "profile/model/lock_wait.h"

/* With hundreds of threads in a convoy, each would have a sample for every other. So of the holds that are
 * less than this part of a wait, one is drawn by its length, and stands for them all. */
#define LEAST_PART_OF_WAIT 32
/* Likewise, an activity that is less than this part of a hold goes to the largest. */
#define LEAST_PART_OF_HOLD 0.005F
/* Shorter ones are too many to keep their histories. */
#define SHORTEST_HOLD_WITH_HISTORY_NS 1000000
#define BYTES_PER_LOCK 256
/* In the profile's table of samples. */
#define BYTES_PER_SAMPLE 64

_Static_assert((int)HOLDER_ACTIVITY_NOT_KNOWN == ACTIVITIES && (int)HOLDER_WAITED_FOR_LOCK == ACTIVITY_LOCK,
               "the same activities in the same order");

struct hold {
    struct hold_span span;
    struct lock_holder holder;
    struct activity_history *history; /* or NULL */
    double running_estimate_ns;       /* what it and the earlier ones that were chosen by chance stand for */
    bool is_old;                      /* it came before this window */
};

/* A wait, or what is left of it. The sample's stack ends with the lock and MARKER_WAKER. */
struct open_wait {
    struct sample sample;
    uint64_t from_ns, to_ns;
    struct lock_holder owner;
    bool was_released;
    bool goes_on;
    uint64_t first_asleep_ns;
};

struct lock {
    uint64_t key;
    GArray *holds; /* struct hold */
    GArray *waits; /* struct open_wait */
};

struct lock_join {
    struct profile *profile;
    GHashTable *locks;
    GArray *numbered; /* struct waited_lock, of this window */
    GArray *frames;
    GRand *random;
    size_t kept_count, sample_count, history_count;
};

static void destroy_lock(void *data)
{
    struct lock *lock = data;
    for (guint i = 0; i < lock->holds->len; i++)
        g_free(g_array_index(lock->holds, struct hold, i).history);
    g_array_unref(lock->holds);
    g_array_unref(lock->waits);
    g_free(lock);
}

struct lock_join *lock_join_create(struct profile *profile)
{
    struct lock_join *join = g_new(struct lock_join, 1);
    *join = (struct lock_join){
        .profile = profile,
        .locks = g_hash_table_new_full(g_int64_hash, g_int64_equal, destroy_lock, NULL),
        .numbered = g_array_new(FALSE, FALSE, sizeof(struct waited_lock)),
        .frames = g_array_new(FALSE, FALSE, sizeof(frame_id)),
        .random = g_rand_new_with_seed(1),
    };
    return join;
}

void lock_join_destroy(struct lock_join *join)
{
    if (!join)
        return;
    g_hash_table_unref(join->locks);
    g_array_unref(join->numbered);
    g_array_unref(join->frames);
    g_rand_free(join->random);
    g_free(join);
}

size_t lock_join_memory_bytes(const struct lock_join *join)
{
    return g_hash_table_size(join->locks) * (size_t)BYTES_PER_LOCK +
           join->kept_count * MAX(sizeof(struct hold), sizeof(struct open_wait)) +
           join->numbered->len * sizeof(struct waited_lock) + join->sample_count * BYTES_PER_SAMPLE +
           join->history_count * sizeof(struct activity_history);
}

static struct lock *get_lock(struct lock_join *join, uint64_t key)
{
    struct lock *lock = g_hash_table_lookup(join->locks, &key);
    if (lock)
        return lock;
    lock = g_new(struct lock, 1);
    *lock = (struct lock){key, g_array_new(FALSE, FALSE, sizeof(struct hold)),
                          g_array_new(FALSE, FALSE, sizeof(struct open_wait))};
    g_hash_table_add(join->locks, lock);
    return lock;
}

void lock_join_add_hold(struct lock_join *join, const struct hold_span *span, struct lock_holder holder,
                        const struct activity_history *history)
{
    struct hold hold = {.span = *span, .holder = holder};
    if (history && span->end_ns >= span->start_ns + SHORTEST_HOLD_WITH_HISTORY_NS)
        hold.history = g_memdup2(history, sizeof(*history));
    g_array_append_val(get_lock(join, span->key)->holds, hold);
    join->kept_count++;
    join->history_count += hold.history != NULL;
}

uint64_t lock_join_add_wait(struct lock_join *join, const struct waited_lock *wait)
{
    return g_array_append_vals(join->numbered, wait, 1)->len;
}

static void push_stack(struct lock_join *join, stack_id stack)
{
    size_t depth;
    const frame_id *frames = profile_stack(join->profile, stack, &depth);
    g_array_append_vals(join->frames, frames, (guint)depth);
}

static void push_marker(struct lock_join *join, const char *name)
{
    frame_id frame = profile_add_named_frame(join->profile, name, FRAME_MARKER);
    g_array_append_val(join->frames, frame);
}

static stack_id take_stack(struct lock_join *join)
{
    stack_id stack =
        profile_add_stack(join->profile, (const frame_id *)join->frames->data, join->frames->len);
    g_array_set_size(join->frames, 0);
    return stack;
}

bool lock_join_add_sample(struct lock_join *join, uint64_t number, const struct sample *sample)
{
    const struct waited_lock *waited = &g_array_index(join->numbered, struct waited_lock, number - 1);
    g_autofree char *marker = lock_marker(join->profile, sample->stack, &waited->sighting,
                                          profile_string(join->profile, waited->name));
    if (!marker)
        return false;
    push_stack(join, sample->stack);
    push_marker(join, marker);
    push_marker(join, MARKER_WAKER);
    struct open_wait wait = {*sample,
                             MIN(waited->from_ns, waited->to_ns - 1),
                             waited->to_ns,
                             waited->owner,
                             waited->was_released,
                             waited->goes_on,
                             waited->first_asleep_ns};
    wait.sample.stack = take_stack(join);
    wait.sample.window = profile_window_count(join->profile);
    g_array_append_val(get_lock(join, waited->key)->waits, wait);
    join->kept_count++;
    return true;
}

static void add_sample(struct lock_join *join, struct sample sample, stack_id holder, const char *last_marker)
{
    if (!sample.values[MEASURE_COUNT] && !sample.values[MEASURE_TIME])
        return;
    push_stack(join, sample.stack);
    push_stack(join, holder);
    if (last_marker)
        push_marker(join, last_marker);
    sample.stack = take_stack(join);
    profile_add_sample(join->profile, &sample);
    profile_samples(join->profile, &join->sample_count);
}

/* `unknown_marker` stands for a holder that has no stack. */
static void charge(struct lock_join *join, struct sample sample, const struct lock_holder *holder,
                   const char *unknown_marker)
{
    const float *shares = holder->activity.of;
    enum holder_activity largest = 0;
    for (enum holder_activity activity = 0; activity < HOLDER_ACTIVITY_NOT_KNOWN; activity++)
        largest = shares[activity] > shares[largest] ? activity : largest;
    if (!holder->stack || shares[largest] <= 0) {
        add_sample(join, sample, holder->stack, holder->stack ? NULL : unknown_marker);
        return;
    }
    struct sample rest = sample, part = sample;
    part.values[MEASURE_COUNT] = 0;
    if (holder->activity.asleep_before >= LEAST_PART_OF_HOLD) {
        part.values[MEASURE_TIME] =
            (int64_t)((double)sample.values[MEASURE_TIME] * holder->activity.asleep_before);
        rest.values[MEASURE_TIME] -= part.values[MEASURE_TIME];
        add_sample(join, part, 0, MARKER_HOLDER_NOT_KNOWN);
    }
    for (enum holder_activity activity = 0; activity < HOLDER_ACTIVITY_NOT_KNOWN; activity++) {
        if (activity == largest || shares[activity] < LEAST_PART_OF_HOLD)
            continue;
        part.values[MEASURE_TIME] =
            MIN((int64_t)((double)sample.values[MEASURE_TIME] * shares[activity]), rest.values[MEASURE_TIME]);
        rest.values[MEASURE_TIME] -= part.values[MEASURE_TIME];
        add_sample(join, part, holder->stack, holder_activity_marker(activity));
    }
    add_sample(join, rest, holder->stack, holder_activity_marker(largest));
}

static const struct hold *hold_at(const struct lock *lock, guint index)
{
    return &g_array_index(lock->holds, struct hold, index);
}

static bool ends_after(const struct hold *hold, double time_ns)
{
    return (double)hold->span.end_ns > time_ns;
}

static bool passes_estimate(const struct hold *hold, double estimate_ns)
{
    return hold->running_estimate_ns > estimate_ns;
}

static guint first_hold(const struct lock *lock, bool (*is_past)(const struct hold *, double), double point)
{
    guint low = 0;
    for (guint high = lock->holds->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (is_past(hold_at(lock, middle), point))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* One of the holds that were chosen by chance, by the time that each stands for. */
static struct lock_holder draw_sampled_holder(struct lock_join *join, const struct lock *lock)
{
    double all_ns = lock->holds->len ? hold_at(lock, lock->holds->len - 1)->running_estimate_ns : 0;
    guint index = first_hold(lock, passes_estimate, g_rand_double(join->random) * all_ns);
    return index < lock->holds->len ? hold_at(lock, index)->holder : (struct lock_holder){0};
}

/* A wait as it is being cut up. */
struct division {
    struct open_wait *wait;
    uint64_t left_ns; /* of its length, what has been given to nobody yet */
    uint64_t short_ns;
    const struct lock_holder *short_holder;
    uint64_t sampled_ns; /* in holds that were left to chance */
    uint64_t unseen_ns;  /* in holds whose release woke nobody */
};

/* Takes a part of the wait's length, with its share of the time. The count goes with the first part that is
 * at least half of what is left. */
static struct sample take_part(struct division *division, uint64_t length_ns)
{
    struct sample *whole = &division->wait->sample, part = *whole;
    if (!length_ns)
        return (struct sample){0};
    if (length_ns < division->left_ns)
        part.values[MEASURE_TIME] =
            (int64_t)((double)whole->values[MEASURE_TIME] * (double)length_ns / (double)division->left_ns);
    part.values[MEASURE_COUNT] *= 2 * length_ns >= division->left_ns;
    whole->values[MEASURE_TIME] -= part.values[MEASURE_TIME];
    whole->values[MEASURE_COUNT] -= part.values[MEASURE_COUNT];
    division->left_ns -= length_ns;
    return part;
}

static void give_to_hold(struct lock_join *join, struct division *division, const struct hold *hold,
                         uint64_t length_ns, uint64_t whole_ns)
{
    if (hold->span.weight != WEIGHT_SURE) {
        division->sampled_ns += length_ns;
    } else if (length_ns >= whole_ns / LEAST_PART_OF_WAIT) {
        struct lock_holder holder = hold->holder;
        if (hold->history && division->wait->first_asleep_ns > hold->span.start_ns)
            holder.activity =
                activity_between(hold->history, division->wait->first_asleep_ns, hold->span.end_ns, false);
        charge(join, take_part(division, length_ns), &holder, MARKER_NOT_SAMPLED);
    } else {
        division->short_ns += length_ns;
        if (g_rand_double(join->random) * (double)division->short_ns <= (double)length_ns)
            division->short_holder = &hold->holder;
    }
}

/* Gives out the wait's time up to the lock's last known release, and moves its start there. */
static void follow_holds(struct lock_join *join, const struct lock *lock, struct division *division)
{
    struct open_wait *wait = division->wait;
    uint64_t whole_ns = division->left_ns;
    for (guint i = first_hold(lock, ends_after, (double)wait->from_ns);
         i < lock->holds->len && wait->from_ns < wait->to_ns; i++) {
        const struct hold_span *span = &hold_at(lock, i)->span;
        uint64_t end_ns = CLAMP(span->end_ns, wait->from_ns, wait->to_ns);
        uint64_t previous_ns = CLAMP(span->previous_ns, wait->from_ns, end_ns);
        division->sampled_ns += previous_ns - wait->from_ns;
        /* While nobody waited, the lock may have changed hands unseen. */
        if (wait->to_ns > span->start_ns)
            give_to_hold(join, division, hold_at(lock, i), end_ns - previous_ns, whole_ns);
        else
            division->unseen_ns += end_ns - previous_ns;
        wait->from_ns = end_ns;
    }
    if (wait->was_released) {
        division->sampled_ns += wait->to_ns - wait->from_ns;
        wait->from_ns = wait->to_ns;
    }
}

/* False if a part of it is left, whose release is yet to come. */
static bool divide_wait(struct lock_join *join, const struct lock *lock, struct open_wait *wait)
{
    struct division division = {.wait = wait, .left_ns = wait->to_ns - wait->from_ns};
    follow_holds(join, lock, &division);
    if (division.short_holder)
        charge(join, take_part(&division, division.short_ns), division.short_holder, MARKER_NOT_SAMPLED);
    if (division.sampled_ns) {
        struct lock_holder drawn = draw_sampled_holder(join, lock);
        charge(join, take_part(&division, division.sampled_ns), &drawn, MARKER_NOT_SAMPLED);
    }
    charge(join, take_part(&division, division.unseen_ns), &wait->owner, MARKER_HOLDER_NOT_KNOWN);
    return !division.left_ns;
}

static int compare_holds(const void *first, const void *second)
{
    uint64_t a = ((const struct hold *)first)->span.end_ns, b = ((const struct hold *)second)->span.end_ns;
    return (a > b) - (a < b);
}

static void order_holds(struct lock *lock)
{
    g_array_sort(lock->holds, compare_holds);
    double estimate_ns = 0;
    for (guint i = 0; i < lock->holds->len; i++) {
        struct hold *hold = &g_array_index(lock->holds, struct hold, i);
        if (hold->span.weight != WEIGHT_SURE && hold->span.end_ns > hold->span.start_ns)
            estimate_ns += (double)hold->span.weight * (double)(hold->span.end_ns - hold->span.start_ns);
        hold->running_estimate_ns = estimate_ns;
    }
}

/* A hold is kept for one more window, for the waits that it ended just before this one did. */
static gboolean settle_lock(void *key G_GNUC_UNUSED, void *value, void *data)
{
    struct lock_join *join = data;
    struct lock *lock = value;
    order_holds(lock);
    guint kept = 0;
    for (guint i = 0; i < lock->waits->len; i++) {
        struct open_wait *wait = &g_array_index(lock->waits, struct open_wait, i);
        if (!divide_wait(join, lock, wait))
            g_array_index(lock->waits, struct open_wait, kept++) = *wait;
    }
    g_array_set_size(lock->waits, kept);
    kept = 0;
    for (guint i = 0; i < lock->holds->len; i++) {
        struct hold hold = *hold_at(lock, i);
        if (hold.is_old) {
            join->history_count -= hold.history != NULL;
            g_free(hold.history);
            continue;
        }
        hold.is_old = true;
        g_array_index(lock->holds, struct hold, kept++) = hold;
    }
    g_array_set_size(lock->holds, kept);
    join->kept_count += lock->holds->len + lock->waits->len;
    return !lock->holds->len && !lock->waits->len;
}

void lock_join_end_window(struct lock_join *join)
{
    join->kept_count = 0;
    g_hash_table_foreach_remove(join->locks, settle_lock, join);
    g_array_set_size(join->numbered, 0);
}

/* Of the waits that go on, the one that has lasted longest with a known owner; or NULL. */
static const struct open_wait *oldest_owned_wait(const GArray *waits)
{
    const struct open_wait *oldest = NULL;
    for (guint i = 0; i < waits->len; i++) {
        const struct open_wait *wait = &g_array_index(waits, struct open_wait, i);
        if (wait->goes_on && wait->owner.stack &&
            (!oldest || wait->first_asleep_ns < oldest->first_asleep_ns))
            oldest = wait;
    }
    return oldest;
}

/* Runtimes' waiters time out and sleep again. While one has done so with no release, the owner was the same.
 */
void lock_join_finish(struct lock_join *join)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, join->locks);
    for (void *lock; g_hash_table_iter_next(&iterator, &lock, NULL); g_hash_table_iter_remove(&iterator)) {
        const GArray *waits = ((const struct lock *)lock)->waits;
        const struct open_wait *owned = oldest_owned_wait(waits);
        for (guint i = 0; i < waits->len; i++) {
            const struct open_wait *wait = &g_array_index(waits, struct open_wait, i);
            bool has_its_own = wait->goes_on && wait->owner.stack;
            bool shares_owner = owned && !has_its_own && wait->to_ns > owned->first_asleep_ns;
            charge(join, wait->sample, shares_owner ? &owned->owner : &wait->owner, MARKER_HOLDER_NOT_KNOWN);
        }
    }
    join->kept_count = 0;
}
