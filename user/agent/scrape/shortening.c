#include "agent/scrape/shortening.h"

#include <math.h>
#include <stdlib.h>

#include "export/pprof.h"
#include "profile/model/copier.h"
#include "store/query.h"

/* Of the search for the least weight that stays. They find it to within a few percent. */
#define SEARCH_STEPS 9

struct entry {
    const struct sample *sample;
    const frame_id *frames;
    size_t depth;
    double weight;
};

struct shortener {
    const struct profile *profile;
    struct answer_limits limits;
    struct entry *entries; /* by their frames, so that a branch of the call tree is a run of them */
    size_t count;
    double *label_weights; /* by label set */
    GArray *shared_labels;
};

static bool fits(const struct profile *profile, struct answer_limits limits)
{
    size_t count;
    profile_samples(profile, &count);
    if (count > limits.samples)
        return false;
    g_autoptr(GBytes) encoded = pprof_encode(profile, &(struct pprof_options){.uncompressed = true});
    return g_bytes_get_size(encoded) <= limits.bytes;
}

static size_t shared_depth(const struct entry *a, const struct entry *b)
{
    size_t depth = 0;
    while (depth < MIN(a->depth, b->depth) && a->frames[depth] == b->frames[depth])
        depth++;
    return depth;
}

static int compare_frames(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    size_t depth = shared_depth(a, b);
    if (depth == MIN(a->depth, b->depth))
        return (a->depth > b->depth) - (a->depth < b->depth);
    return a->frames[depth] < b->frames[depth] ? -1 : 1;
}

/* Most stacks are seen once. With equal weights, all of those would go together. */
static double weigh(const struct sample *sample, size_t number)
{
    uint32_t scattered = (uint32_t)number * UINT32_C(0x9e3779b9);
    return (double)MAX(sample->values[MEASURE_COUNT], 1) * (1 + 0.9 * scattered / UINT32_MAX);
}

static GArray *find_shared_labels(const struct profile *profile, const double *label_weights,
                                  label_set_id any)
{
    GArray *shared = g_array_new(FALSE, FALSE, sizeof(struct label));
    size_t count;
    const struct label *labels = profile_labels(profile, any, &count);
    for (const struct label *label = labels; label < labels + count; label++) {
        const char *key = profile_string(profile, label->key), *value = profile_string(profile, label->value);
        bool is_shared = true;
        for (label_set_id set = 0; is_shared && set < profile_label_set_count(profile); set++)
            is_shared = label_weights[set] == 0 || g_strcmp0(profile_label(profile, set, key), value) == 0;
        if (is_shared)
            g_array_append_val(shared, *label);
    }
    return shared;
}

static label_set_id copy_shared_labels(const struct shortener *shortener, struct profile *into)
{
    label_set_id set = 0;
    for (guint i = 0; i < shortener->shared_labels->len; i++) {
        struct label label = g_array_index(shortener->shared_labels, struct label, i);
        set = profile_with_label(into, set, profile_string(shortener->profile, label.key),
                                 profile_string(shortener->profile, label.value));
    }
    return set;
}

static stack_id copy_start(struct profile *into, struct copier *copier, const struct entry *entry,
                           size_t depth)
{
    if (depth == entry->depth)
        return copier_stack(copier, entry->sample->stack);
    g_autofree frame_id *frames = g_new(frame_id, depth + 1);
    for (size_t i = 0; i < depth; i++)
        frames[i] = copier_frame(copier, entry->frames[i]);
    frames[depth] = profile_add_named_frame(into, STORE_OTHER, FRAME_MARKER);
    return profile_add_stack(into, frames, depth + 1);
}

/* Keeps the branches and the label sets of at least that weight. NULL as soon as they are too many. */
static struct profile *copy_heavy(const struct shortener *shortener, double least, int64_t *shortened_count)
{
    AUTO(profile) into = profile_create();
    profile_add_event(into, profile_event(shortener->profile, 0));
    profile_add_window(into, profile_time_range(shortener->profile));
    AUTO(copier) copier = copier_create(into, shortener->profile);
    label_set_id shared_labels = copy_shared_labels(shortener, into);
    const struct entry *end = shortener->entries + shortener->count, *run_end = shortener->entries;
    double run_weight = 0;
    size_t depth = 0, count = 0;
    *shortened_count = 0;
    for (const struct entry *entry = shortener->entries; entry < end; entry++) {
        /* A heavy branch goes on from the last entry, or holds the shortest heavy run that starts here. */
        while (run_end < end && (run_end == entry || run_weight < least))
            run_weight += run_end++->weight;
        size_t going_on = depth ? MIN(depth, shared_depth(entry - 1, entry)) : 0;
        size_t starting = run_weight >= least ? shared_depth(entry, run_end - 1) : 0;
        depth = MAX(going_on, starting);
        run_weight -= entry->weight;

        struct sample sample = *entry->sample;
        label_set_id own = sample.labels;
        size_t label_count;
        profile_labels(shortener->profile, own, &label_count);
        bool loses_labels =
            shortener->label_weights[own] < least && label_count > shortener->shared_labels->len;
        sample.labels = loses_labels ? shared_labels : copier_labels(copier, own);
        sample.stack = copy_start(into, copier, entry, depth);
        profile_add_sample(into, &sample);
        *shortened_count += loses_labels || depth < entry->depth ? sample.values[MEASURE_COUNT] : 0;
        profile_samples(into, &count);
        if (count > shortener->limits.samples)
            return NULL;
    }
    return g_steal_pointer(&into);
}

static struct profile *search(const struct shortener *shortener, double total, int64_t *shortened_count)
{
    double too_light = 1, enough = 2 * total;
    struct profile *best = copy_heavy(shortener, enough, shortened_count);
    for (int step = 0; step < SEARCH_STEPS; step++) {
        double least = sqrt(too_light * enough);
        int64_t count;
        AUTO(profile) tried = copy_heavy(shortener, least, &count);
        if (!tried || !fits(tried, shortener->limits)) {
            too_light = least;
            continue;
        }
        enough = least;
        *shortened_count = count;
        profile_destroy(best);
        best = g_steal_pointer(&tried);
    }
    return best;
}

struct profile *shorten_to_fit(const struct profile *profile, struct answer_limits limits,
                               int64_t *shortened_count)
{
    *shortened_count = 0;
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    if (!count || fits(profile, limits))
        return NULL;
    g_autofree struct entry *entries = g_new(struct entry, count);
    g_autofree double *label_weights = g_new0(double, profile_label_set_count(profile));
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        entries[i] = (struct entry){&samples[i], .weight = weigh(&samples[i], i)};
        entries[i].frames = profile_stack(profile, samples[i].stack, &entries[i].depth);
        label_weights[samples[i].labels] += entries[i].weight;
        total += entries[i].weight;
    }
    qsort(entries, count, sizeof(*entries), compare_frames);
    g_autoptr(GArray) shared_labels = find_shared_labels(profile, label_weights, samples[0].labels);
    struct shortener shortener = {profile, limits, entries, count, label_weights, shared_labels};
    return search(&shortener, total, shortened_count);
}
