#include "capture/assemble/longest_waits.h"

#include <inttypes.h>

#include "base/interner.h"
#include "include/capture_types.h"

struct longest_waits {
    GArray *waits;                           /* struct single_wait */
    int64_t lengths_ns[LISTED_WAITS_OF_ALL]; /* the longest first */
};

struct longest_waits *longest_waits_create(void)
{
    struct longest_waits *waits = g_new0(struct longest_waits, 1);
    waits->waits = g_array_new(FALSE, FALSE, sizeof(struct single_wait));
    return waits;
}

void longest_waits_destroy(struct longest_waits *waits)
{
    if (!waits)
        return;
    g_array_unref(waits->waits);
    g_free(waits);
}

static int compare_lengths(const void *left, const void *right)
{
    int64_t a = ((const struct single_wait *)left)->sample.values[MEASURE_TIME];
    int64_t b = ((const struct single_wait *)right)->sample.values[MEASURE_TIME];
    return (a < b) - (a > b);
}

/* For each of the sorted waits, how many longer ones its stack has in its thread; 0 for the longest of all.
 */
static unsigned *rank_waits(const GArray *waits)
{
    struct interner *places = interner_create();
    g_autofree unsigned *seen = g_new0(unsigned, waits->len);
    unsigned *ranks = g_new(unsigned, waits->len);
    for (guint i = 0; i < waits->len; i++) {
        const struct single_wait *wait = &g_array_index(waits, struct single_wait, i);
        const uint32_t place[2] = {wait->sample.labels, wait->waiting_stack};
        unsigned rank = seen[interner_add(places, place, sizeof(place))]++;
        ranks[i] = i < LISTED_WAITS_OF_ALL ? 0 : rank;
    }
    interner_destroy(places);
    return ranks;
}

/* Room goes first to each stack's longest wait, then to each one's second, and so on. */
static void prune(GArray *waits)
{
    g_array_sort(waits, compare_lengths);
    g_autofree unsigned *ranks = rank_waits(waits);
    unsigned room[LISTED_WAITS_BY_STACK] = {0}, left = MOST_LISTED_WAITS;
    for (guint i = 0; i < waits->len; i++) {
        if (ranks[i] < LISTED_WAITS_BY_STACK)
            room[ranks[i]]++;
    }
    for (unsigned rank = 0; rank < LISTED_WAITS_BY_STACK; left -= room[rank++])
        room[rank] = MIN(room[rank], left);
    guint kept = 0;
    for (guint i = 0; i < waits->len; i++) {
        if (ranks[i] >= LISTED_WAITS_BY_STACK || !room[ranks[i]])
            continue;
        room[ranks[i]]--;
        g_array_index(waits, struct single_wait, kept++) = g_array_index(waits, struct single_wait, i);
    }
    g_array_set_size(waits, kept);
}

void longest_waits_add(struct longest_waits *waits, const struct single_wait *wait)
{
    int64_t length_ns = wait->sample.values[MEASURE_TIME];
    for (size_t i = LISTED_WAITS_OF_ALL; i-- > 0 && waits->lengths_ns[i] < length_ns;) {
        if (i + 1 < LISTED_WAITS_OF_ALL)
            waits->lengths_ns[i + 1] = waits->lengths_ns[i];
        waits->lengths_ns[i] = length_ns;
    }
    g_array_append_val(waits->waits, *wait);
    if (waits->waits->len >= 2 * MOST_LISTED_WAITS)
        prune(waits->waits);
}

uint64_t longest_waits_threshold_ns(const struct longest_waits *waits)
{
    return (uint64_t)waits->lengths_ns[LISTED_WAITS_OF_ALL - 1] + 1;
}

void longest_waits_finish(struct longest_waits *waits, int64_t missing, struct profile *profile)
{
    if (!waits->waits->len && !missing)
        return;
    prune(waits->waits);
    struct event longest = event_describe(EVENT_LONGEST_WAITS);
    longest.lost[LOSS_RING_FULL] = missing;
    event_id event = profile_add_event(profile, &longest);
    for (guint i = 0; i < waits->waits->len; i++) {
        const struct single_wait *wait = &g_array_index(waits->waits, struct single_wait, i);
        g_autofree char *start = g_strdup_printf("%" PRId64, wait->start_unix_ns);
        struct sample sample = wait->sample;
        sample.event = event;
        sample.labels = profile_with_label(profile, sample.labels, LABEL_WAIT_START, start);
        profile_add_sample(profile, &sample);
    }
}
