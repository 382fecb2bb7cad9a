#include "profile/analysis/costs.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "profile/model/length.h"

/* Outliers are this far above the mean of the others: in standard deviations, and as a ratio. */
#define OUTLIER_DEVIATIONS 4
#define OUTLIER_RATIO 1.15
#define FEWEST_OTHER_HOSTS 2

static GArray *window_lengths(const struct profile *profile)
{
    GArray *lengths_ns = g_array_new(FALSE, FALSE, sizeof(int64_t));
    for (window_id id = 0; id < profile_window_count(profile); id++)
        g_array_append_vals(lengths_ns, &(int64_t){profile_window(profile, id).duration_ns}, 1);
    return lengths_ns;
}

struct host_totals *host_totals_of_windows(struct profile *profile, GArray *recorded_ns)
{
    recorded_ns = recorded_ns ? recorded_ns : window_lengths(profile);
    uint32_t sets = profile_label_set_count(profile), windows = profile_window_count(profile);
    g_autofree int64_t *elapsed_ns = g_new0(int64_t, windows + 1);
    for (window_id id = 0; id < windows; id++)
        elapsed_ns[id + 1] = add_saturating(elapsed_ns[id], g_array_index(recorded_ns, int64_t, id));
    g_autofree window_id *firsts = g_new0(window_id, sets), *ends = g_new0(window_id, sets);
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        label_set_id set = sample->labels;
        firsts[set] = ends[set] ? MIN(firsts[set], sample->window) : sample->window;
        ends[set] = MAX(ends[set], sample->window + 1);
    }
    struct host_totals totals = {profile, g_array_sized_new(FALSE, TRUE, sizeof(int64_t), sets), recorded_ns};
    for (label_set_id set = 0; set < sets; set++)
        g_array_append_vals(totals.present_ns, &(int64_t){elapsed_ns[ends[set]] - elapsed_ns[firsts[set]]},
                            1);
    return g_memdup2(&totals, sizeof(totals));
}

void host_totals_destroy(struct host_totals *totals)
{
    if (!totals)
        return;
    profile_destroy(totals->profile);
    g_array_unref(totals->present_ns);
    g_array_unref(totals->recorded_ns);
    g_free(totals);
}

static double present_seconds(const struct host_totals *totals, label_set_id set)
{
    return (double)g_array_index(totals->present_ns, int64_t, set) / NS_PER_S;
}

static double window_seconds(const struct host_totals *totals, window_id id)
{
    return (double)g_array_index(totals->recorded_ns, int64_t, id) / NS_PER_S;
}

struct coverage host_totals_coverage(const struct host_totals *totals)
{
    struct coverage coverage = {0};
    for (label_set_id set = 0; set < totals->present_ns->len; set++) {
        coverage.hosts += present_seconds(totals, set) > 0;
        coverage.host_seconds += present_seconds(totals, set);
    }
    for (window_id id = 0; id < profile_window_count(totals->profile); id++)
        coverage.seconds += window_seconds(totals, id);
    return coverage;
}

/* One value on one host. */
struct cell {
    const char *value, *host;
    double amount, occurrences, seconds;
};

static int compare_cells(const void *a, const void *b)
{
    const struct cell *left = a, *right = b;
    int order = strcmp(left->value, right->value);
    return order ? order : strcmp(left->host, right->host);
}

static double part_ns(const struct profile *profile, const struct selection *selection, size_t part)
{
    return (double)MAX(
        length_of_event_ns(profile, profile_event(profile, selection->parts[part].event)->name), 1);
}

/* Makes up for the time in which only the other parts were recorded, such as cpu without offcpu in wall. */
static double part_factor(const struct profile *profile, const struct selection *selection, size_t part)
{
    double longest_ns = 0;
    for (size_t other = 0; other < selection->part_count; other++)
        longest_ns = fmax(longest_ns, part_ns(profile, selection, other));
    return longest_ns / part_ns(profile, selection, part);
}

static void add_up(const struct cost_question *question, const struct host_totals *totals,
                   struct cell *by_set)
{
    const struct profile *profile = totals->profile;
    struct selection selection;
    if (!selection_find(profile, question->event, &selection, NULL))
        return;
    bool is_level = event_has_trait(question->event, EVENT_IS_LEVEL);
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t part = 0; part < selection.part_count; part++) {
        double factor = part_factor(profile, &selection, part);
        for (size_t i = 0; i < count && !selection.parts[part].is_divisor; i++) {
            if (samples[i].event != selection.parts[part].event)
                continue;
            double weight = is_level ? window_seconds(totals, samples[i].window) : factor;
            by_set[samples[i].labels].amount += (double)samples[i].values[question->measure] * weight;
            by_set[samples[i].labels].occurrences += (double)samples[i].values[MEASURE_COUNT];
        }
    }
}

/* In the order of compare_cells. */
static GArray *cells_of(const struct cost_question *question, const struct host_totals *totals)
{
    GArray *cells = g_array_new(FALSE, FALSE, sizeof(struct cell));
    if (!totals)
        return cells;
    const struct profile *profile = totals->profile;
    g_autofree struct cell *by_set = g_new0(struct cell, profile_label_set_count(profile));
    add_up(question, totals, by_set);
    for (label_set_id set = 0; set < totals->present_ns->len; set++) {
        const char *value = profile_label(profile, set, question->key);
        const char *host = profile_label(profile, set, LABEL_HOST);
        struct cell cell = {value ? value : "", host ? host : "", by_set[set].amount, by_set[set].occurrences,
                            present_seconds(totals, set)};
        if (cell.seconds > 0)
            g_array_append_val(cells, cell);
    }
    g_array_sort(cells, compare_cells);
    return cells;
}

struct figure {
    const char *host;
    double value;
    double chance; /* the relative variance that comes of counting few occurrences */
};

static int compare_figures(const void *a, const void *b)
{
    const struct figure *left = a, *right = b;
    return left->value == right->value  ? strcmp(right->host, left->host)
           : left->value < right->value ? -1
                                        : 1;
}

/* Looks for the lowest place at which the sorted figures jump. A distance from the median would miss a
 * regression that has reached half of the hosts. */
static struct outliers find_outliers(GArray *array)
{
    g_array_sort(array, compare_figures);
    const struct figure *figures = (struct figure *)array->data;
    double sum = 0, squares = 0;
    guint below = 0;
    for (; below < array->len; below++) {
        double value = figures[below].value;
        if (below >= MAX(FEWEST_OTHER_HOSTS, (array->len + 1) / 2) && sum > 0) {
            double mean = sum / below, spread = MAX(squares - sum * mean, 0) / (below - 1);
            double deviation = sqrt(spread + value * value * figures[below].chance);
            if (value >= mean * OUTLIER_RATIO && value >= mean + OUTLIER_DEVIATIONS * deviation)
                break;
        }
        sum += value;
        squares += value * value;
    }
    struct outliers outliers = {below < array->len ? g_ptr_array_new() : NULL, 0};
    for (guint i = array->len; i-- > below;) {
        g_ptr_array_add(outliers.hosts, (char *)figures[i].host);
        outliers.ratio += figures[i].value / (array->len - below) / (sum / below);
    }
    return outliers;
}

/* The cells of one value. */
struct run {
    const struct cell *cells;
    size_t count;
};

static struct run next_run(const GArray *cells, guint *position, const char *value)
{
    while (*position < cells->len && strcmp(g_array_index(cells, struct cell, *position).value, value) < 0)
        ++*position;
    guint start = *position;
    while (*position < cells->len && strcmp(g_array_index(cells, struct cell, *position).value, value) == 0)
        ++*position;
    return (struct run){*position > start ? &g_array_index(cells, struct cell, start) : NULL,
                        *position - start};
}

static struct cell sum_of(struct run run)
{
    struct cell sum = {0};
    for (size_t i = 0; i < run.count; i++) {
        sum.amount += run.cells[i].amount;
        sum.seconds += run.cells[i].seconds;
    }
    return sum;
}

static struct figure rate_of(const struct cell *cell)
{
    return (struct figure){cell->host, cell->amount / cell->seconds,
                           cell->occurrences > 0 ? 1 / cell->occurrences : 0};
}

static void compare_hosts(struct cost *cost, struct run now, struct run before)
{
    g_autoptr(GArray) rates = g_array_new(FALSE, FALSE, sizeof(struct figure));
    g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(struct figure));
    for (size_t i = 0; i < now.count; i++) {
        struct figure figure = rate_of(&now.cells[i]);
        g_array_append_val(rates, figure);
        const struct cell *earlier =
            before.count ? bsearch(&now.cells[i], before.cells, before.count, sizeof(*earlier), compare_cells)
                         : NULL;
        if (!earlier || earlier->amount <= 0)
            continue;
        figure.value /= rate_of(earlier).value;
        figure.chance += rate_of(earlier).chance;
        g_array_append_val(changes, figure);
    }
    cost->dearer = find_outliers(rates);
    cost->grown = find_outliers(changes);
    /* Hosts that stayed as they were, while the others got cheaper, have not grown. */
    if (cost->grown.hosts &&
        g_array_index(changes, struct figure, changes->len - cost->grown.hosts->len).value < OUTLIER_RATIO)
        g_clear_pointer(&cost->grown.hosts, g_ptr_array_unref);
}

static void clear_cost(void *data)
{
    struct cost *cost = data;
    g_clear_pointer(&cost->dearer.hosts, g_ptr_array_unref);
    g_clear_pointer(&cost->grown.hosts, g_ptr_array_unref);
}

static int compare_costs(const void *a, const void *b)
{
    const struct cost *left = a, *right = b;
    return left->rate == right->rate ? strcmp(left->value, right->value) : left->rate > right->rate ? -1 : 1;
}

GArray *costs_find(const struct cost_question *question, const struct host_totals *totals,
                   const struct host_totals *before)
{
    g_autoptr(GArray) cells = cells_of(question, totals), earlier_cells = cells_of(question, before);
    double seconds = host_totals_coverage(totals).seconds;
    GArray *costs = g_array_new(FALSE, FALSE, sizeof(struct cost));
    g_array_set_clear_func(costs, clear_cost);
    for (guint position = 0, earlier_position = 0; position < cells->len;) {
        const char *value = g_array_index(cells, struct cell, position).value;
        struct run now = next_run(cells, &position, value);
        struct run earlier = next_run(earlier_cells, &earlier_position, value);
        struct cell sum = sum_of(now), earlier_sum = sum_of(earlier);
        if (sum.amount <= 0)
            continue;
        struct cost cost = {value, (unsigned)now.count, sum.amount / seconds, rate_of(&sum).value,
                            .before_host_rate = earlier.count ? rate_of(&earlier_sum).value : -1};
        compare_hosts(&cost, now, earlier);
        g_array_append_val(costs, cost);
    }
    g_array_sort(costs, compare_costs);
    return costs;
}
