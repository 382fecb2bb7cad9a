#include "profile/model/timeline_merging.h"

/* A slice's rank is how many in its lane come before it for the room. Those of short slices begin here. */
#define FIRST_SHORT_RANK (1U << 30)
#define FIRST_RECENT_RANK (1U << 29)
#define NEVER_KEPT UINT32_MAX

struct candidate {
    int64_t duration_ns;
    uint32_t rivals; /* it is ranked among those that have the same */
    uint32_t index;
};
#define SHORT_SLICES UINT32_MAX
#define RECENT_SLICES (UINT32_MAX - 1)
#define WANTED_SLICES (UINT32_MAX - 2)

#define MOST_PARTS_OF_WAIT 5
#define MOST_SLICES_BETWEEN_PARTS 5

/* A longer stretch that is kept has ticks enough, even of merged ones. */
#define LONGEST_WITH_ALL_TICKS_NS 1000000000

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->rivals != b->rivals)
        return a->rivals < b->rivals ? -1 : 1;
    if (a->duration_ns != b->duration_ns)
        return a->duration_ns > b->duration_ns ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Whether the times touch a window of at most that length. */
static bool is_wanted(const GArray *kept, int64_t start_ns, int64_t end_ns, int64_t longest_ns)
{
    for (guint i = 0; kept && i < kept->len; i++) {
        struct window window = g_array_index(kept, struct window, i);
        if (end_ns >= window.start_unix_ns && start_ns - window.start_unix_ns <= window.duration_ns &&
            window.duration_ns <= longest_ns)
            return true;
    }
    return false;
}

/* A wait for a lock may time out and begin again, as HotSpot's does after 1, 8 and 64 ms. Only its last part
 * has the waker, and that may be short. If a thread has ended the slice at `last`, this is where that began.
 */
static guint find_first_part(const struct slice *slices, guint last)
{
    if (slices[last].waker >= INTERRUPT_WAKER || !slices[last].stack)
        return last;
    guint first = last, parts = 1;
    for (guint i = last; i-- > 0 && parts < MOST_PARTS_OF_WAIT && first - i <= MOST_SLICES_BETWEEN_PARTS;) {
        if (!slice_is_blocked(slices[i].state))
            continue;
        /* Some kernels do not report every waking by a timer. */
        if (slices[i].waker < INTERRUPT_WAKER || slices[i].stack != slices[last].stack)
            break;
        first = i;
        parts++;
    }
    return first;
}

static uint32_t rivals_of(const struct slice *slice, const GArray *kept, int64_t latest_ns)
{
    if (is_wanted(kept, slice->start_unix_ns, slice_end_ns(slice), INT64_MAX))
        return WANTED_SLICES;
    if (slice->duration_ns >= TIMELINE_LONG_SLICE_NS)
        return slice->stack;
    return kept && latest_ns - slice->start_unix_ns < TIMELINE_RECENT_NS ? RECENT_SLICES : SHORT_SLICES;
}

static int64_t find_latest_ns(const GPtrArray *lanes)
{
    int64_t latest_ns = 0;
    for (guint i = 0; i < lanes->len; i++) {
        const GArray *slices = lanes->pdata[i];
        if (slices->len)
            latest_ns = MAX(latest_ns, slice_end_ns(&g_array_index(slices, struct slice, slices->len - 1)));
    }
    return latest_ns;
}

static void rank_slices(const GArray *slices, const GArray *kept, int64_t latest_ns, uint32_t *ranks)
{
    g_autofree struct candidate *candidates = g_new(struct candidate, slices->len + 1);
    size_t count = 0;
    const struct slice *all = (const struct slice *)slices->data;
    for (guint end = slices->len, first; end; end = first) {
        first = find_first_part(all, end - 1);
        struct slice whole = {all[first].start_unix_ns,
                              slice_end_ns(&all[end - 1]) - all[first].start_unix_ns,
                              .stack = all[first].stack};
        for (guint i = first; i < end; i++) {
            ranks[i] = NEVER_KEPT;
            if (all[i].state != SLICE_MERGED)
                candidates[count++] =
                    (struct candidate){whole.duration_ns, rivals_of(&whole, kept, latest_ns), i};
        }
    }
    qsort(candidates, count, sizeof(*candidates), compare_candidates);
    uint32_t rank = 0;
    for (size_t i = 0; i < count; i++) {
        if (!i || candidates[i].rivals != candidates[i - 1].rivals)
            rank = candidates[i].rivals == SHORT_SLICES    ? FIRST_SHORT_RANK
                   : candidates[i].rivals == RECENT_SLICES ? FIRST_RECENT_RANK
                                                           : 0;
        ranks[candidates[i].index] = rank++;
    }
}

/* A slice joins the one before it if neither has a rank below the limit. So this is the highest limit at
 * which it does. */
static uint32_t joining_limit(const uint32_t *ranks, size_t index)
{
    return MIN(ranks[index - 1], ranks[index]);
}

/* The highest at which `needed` slices join others, or 0. It is found a byte at a time, with no sorting. */
static uint32_t find_limit(const GPtrArray *lanes, const uint32_t *all_ranks, size_t needed)
{
    uint64_t limit = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
        size_t joins[256] = {0};
        const uint32_t *ranks = all_ranks;
        for (guint lane = 0; lane < lanes->len; lane++) {
            guint count = ((const GArray *)lanes->pdata[lane])->len;
            for (guint i = 1; i < count; i++) {
                uint64_t own = joining_limit(ranks, i);
                joins[own >> shift & 255] += own >> (shift + 8) == limit >> (shift + 8);
            }
            ranks += count;
        }
        uint64_t digit = 255;
        for (; digit && joins[digit] < needed; digit--)
            needed -= joins[digit];
        limit |= digit << shift;
    }
    return (uint32_t)limit;
}

static uint32_t add_counts(uint32_t a, uint32_t b)
{
    return (uint32_t)MIN((uint64_t)a + b, UINT32_MAX);
}

static struct slice join(const struct slice *first, const struct slice *second)
{
    return (struct slice){
        .start_unix_ns = first->start_unix_ns,
        .duration_ns = slice_end_ns(second) - first->start_unix_ns,
        .times = {first->times.running_ns + second->times.running_ns,
                  first->times.runnable_ns + second->times.runnable_ns,
                  first->times.blocked_ns + second->times.blocked_ns},
        .count = add_counts(first->count, second->count),
        .state = SLICE_MERGED,
        .waker = NO_WAKER,
    };
}

static void merge_lane(GArray *lane, const uint32_t *ranks, uint32_t limit)
{
    struct slice *slices = (struct slice *)lane->data;
    guint kept = 0;
    for (guint i = 0; i < lane->len; i++) {
        if (i && joining_limit(ranks, i) >= limit)
            slices[kept - 1] = join(&slices[kept - 1], &slices[i]);
        else
            slices[kept++] = slices[i];
    }
    g_array_set_size(lane, kept);
}

static size_t count_items(const GPtrArray *lanes)
{
    size_t count = 0;
    for (guint i = 0; i < lanes->len; i++)
        count += ((const GArray *)lanes->pdata[i])->len;
    return count;
}

size_t merge_shortest_slices(GPtrArray *lanes, const GPtrArray *kept, size_t max_slices)
{
    size_t count = count_items(lanes), at = 0;
    if (count <= max_slices)
        return count;
    g_autofree uint32_t *ranks = g_new0(uint32_t, count);
    int64_t latest_ns = find_latest_ns(lanes);
    for (guint i = 0; i < lanes->len; at += ((const GArray *)lanes->pdata[i++])->len)
        rank_slices(lanes->pdata[i], kept->pdata[i], latest_ns, ranks + at);
    uint32_t limit = find_limit(lanes, ranks, count - max_slices);
    at = 0;
    for (guint i = 0; i < lanes->len; i++) {
        guint old_count = ((const GArray *)lanes->pdata[i])->len;
        merge_lane(lanes->pdata[i], ranks + at, limit);
        at += old_count;
    }
    return count_items(lanes);
}

/* Which of a run stays is left to chance, lest a loop in step with the runs always show the same part. */
static void merge_ticks(GArray *lane, const GArray *wanted, uint64_t run_count, GRand *chance)
{
    struct tick *ticks = (struct tick *)lane->data;
    guint kept = 0;
    for (guint i = 0; i < lane->len; i++) {
        if (!kept || (uint64_t)ticks[kept - 1].count + ticks[i].count > run_count ||
            is_wanted(wanted, ticks[kept - 1].time_unix_ns, ticks[i].time_unix_ns,
                      LONGEST_WITH_ALL_TICKS_NS)) {
            ticks[kept++] = ticks[i];
            continue;
        }
        uint32_t count = add_counts(ticks[kept - 1].count, ticks[i].count);
        if (g_rand_double(chance) * count < ticks[i].count)
            ticks[kept - 1] = ticks[i];
        ticks[kept - 1].count = count;
    }
    g_array_set_size(lane, kept);
}

size_t merge_neighbouring_ticks(GPtrArray *lanes, const GPtrArray *kept, size_t max_ticks)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    for (uint64_t run_count = 2; count_items(lanes) > max_ticks && run_count <= 2ULL << 32; run_count *= 2) {
        for (guint i = 0; i < lanes->len; i++)
            merge_ticks(lanes->pdata[i], run_count <= UINT16_MAX ? kept->pdata[i] : NULL, run_count, chance);
    }
    return count_items(lanes);
}
