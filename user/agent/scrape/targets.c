#include "agent/scrape/targets.h"

#include <math.h>
#include <string.h>

#include "base/interner.h"
#include "push/series.h"

/* A newcomer brings the cost of one slice, against several of a target's. So near equals do not take turns.
 */
#define COST_HALF_LIFE_NS (30 * NS_PER_S)

struct candidate {
    const char *service, *namespace;
    double cost_ns;
};

static void give_place(struct scrape_target *place, const char *service, const char *namespace)
{
    g_free(place->service);
    g_free(place->namespace);
    *place = (struct scrape_target){g_strdup(service), g_strdup(namespace), .serial = place->serial + 1};
}

void targets_init(struct targets *targets, const GPtrArray *labels)
{
    *targets = (struct targets){.labels = labels};
    give_place(&targets->places[TARGET_FOR_OTHERS], SERVICE_OF_OTHERS, "");
}

void targets_clear(struct targets *targets)
{
    for (int i = 0; i < MOST_TARGETS; i++)
        give_place(&targets->places[i], NULL, NULL);
}

int targets_find(const struct targets *targets, const char *service, const char *namespace)
{
    for (int i = 0; i < MOST_TARGETS; i++) {
        const struct scrape_target *place = &targets->places[i];
        if (place->service && g_str_equal(place->service, service) &&
            g_str_equal(place->namespace, namespace))
            return i;
    }
    return -1;
}

/* The agent's own labels take the place of a sample's. */
static const char *label_of(const struct targets *targets, const struct profile *slice, label_set_id id,
                            const char *key, const char *otherwise)
{
    const char *value = profile_label(slice, id, key);
    for (guint i = 0; i < targets->labels->len; i++) {
        const char *label = targets->labels->pdata[i];
        if (g_str_has_prefix(label, key) && label[strlen(key)] == '=' && g_utf8_validate(label, -1, NULL))
            value = label + strlen(key) + 1;
    }
    return value ? value : otherwise;
}

static struct candidate candidate_of(const struct targets *targets, const struct profile *slice,
                                     label_set_id id)
{
    const char *service = label_of(targets, slice, id, "service", SERVICE_OF_OTHERS);
    /* Interned for good, as the kernel's threads have only a few families. */
    size_t length = series_length_without_cpu(service);
    g_autofree char *family = service[length] ? g_strndup(service, length) : NULL;
    return (struct candidate){family ? g_intern_string(family) : service,
                              label_of(targets, slice, id, "namespace", ""), 0};
}

static int dearest_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return (a->cost_ns < b->cost_ns) - (a->cost_ns > b->cost_ns);
}

static GArray *find_candidates(const struct targets *targets, const struct profile *slice,
                               const double *costs_ns)
{
    GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    AUTO(interner) known = interner_create();
    for (label_set_id id = 0; id < profile_label_set_count(slice); id++) {
        if (costs_ns[id] == 0)
            continue;
        struct candidate candidate = candidate_of(targets, slice, id);
        g_autofree char *names =
            g_strdup_printf("%zu %s%s", strlen(candidate.service), candidate.service, candidate.namespace);
        uint32_t number = interner_add(known, names, strlen(names));
        if (number == candidates->len)
            g_array_append_val(candidates, candidate);
        g_array_index(candidates, struct candidate, number).cost_ns += costs_ns[id];
    }
    g_array_sort(candidates, dearest_first);
    return candidates;
}

static void age(struct targets *targets, int64_t now_ns)
{
    double decay = exp2((double)(targets->updated_ns - now_ns) / COST_HALF_LIFE_NS);
    targets->updated_ns = now_ns;
    for (struct scrape_target *place = targets->places + 1; place < targets->places + MOST_TARGETS; place++) {
        place->cost_ns *= decay;
        if (place->service && now_ns - place->seen_ns > SCRAPE_PATIENCE_NS)
            give_place(place, NULL, NULL);
    }
}

/* A free place costs nothing. */
static struct scrape_target *cheapest_place(struct targets *targets)
{
    struct scrape_target *cheapest = targets->places + 1;
    for (struct scrape_target *place = cheapest; place < targets->places + MOST_TARGETS; place++)
        cheapest = place->cost_ns < cheapest->cost_ns ? place : cheapest;
    return cheapest;
}

void targets_restore(struct targets *targets, const struct scrape_target *former, int64_t now_ns)
{
    struct scrape_target *place = cheapest_place(targets);
    give_place(place, former->service, former->namespace);
    place->cost_ns = former->cost_ns;
    place->seen_ns = former->seen_ns;
    targets->updated_ns = now_ns;
}

static void charge(struct scrape_target *place, struct candidate *candidate, int64_t now_ns)
{
    place->cost_ns += candidate->cost_ns;
    place->seen_ns = now_ns;
    candidate->cost_ns = 0;
}

static void admit(struct targets *targets, struct candidate *candidates, size_t count, int64_t now_ns)
{
    for (struct candidate *candidate = candidates; candidate < candidates + count; candidate++) {
        int place = targets_find(targets, candidate->service, candidate->namespace);
        if (place >= 0)
            charge(&targets->places[place], candidate, now_ns);
    }
    for (struct candidate *candidate = candidates; candidate < candidates + count; candidate++) {
        struct scrape_target *place = cheapest_place(targets);
        if (candidate->cost_ns > 2 * place->cost_ns) {
            give_place(place, candidate->service, candidate->namespace);
            charge(place, candidate, now_ns);
        }
    }
}

uint8_t *targets_update(struct targets *targets, const struct profile *slice, event_id event, int64_t now_ns)
{
    g_autofree double *costs_ns = g_new0(double, profile_label_set_count(slice));
    size_t count;
    const struct sample *samples = profile_samples(slice, &count);
    for (size_t i = 0; i < count; i++) {
        if (samples[i].event == event)
            costs_ns[samples[i].labels] += (double)samples[i].values[MEASURE_TIME];
    }
    age(targets, now_ns);
    g_autoptr(GArray) candidates = find_candidates(targets, slice, costs_ns);
    if (candidates->len)
        admit(targets, (struct candidate *)candidates->data, candidates->len, now_ns);
    uint8_t *places = g_new0(uint8_t, profile_label_set_count(slice));
    for (label_set_id id = 0; id < profile_label_set_count(slice); id++) {
        if (costs_ns[id] == 0)
            continue;
        struct candidate candidate = candidate_of(targets, slice, id);
        int place = targets_find(targets, candidate.service, candidate.namespace);
        places[id] = place < 0 ? TARGET_FOR_OTHERS : (uint8_t)place;
    }
    return places;
}
