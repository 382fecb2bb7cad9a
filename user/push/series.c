#include "push/series.h"

#include <string.h>

#include "base/interner.h"
#include "profile/model/copier.h"
#include "profile/model/label_keys.h"
#include "push/parts.h"

#define MAX_DEPTH 1000
/* A series may have 30 labels. The event, the part and the server's own take up to six. */
#define MAX_LABELS 24
#define VALUE_MAX_BYTES 2048
/* Of one key in one service. More are taken for the numbers of requests or of connections. */
#define MAX_VALUES 100

/* Labels get room in this order. */
enum rank {
    RANK_OWNER,
    RANK_HEARTHS,
    RANK_PODS,
    RANK_AGENTS,
    RANK_PROGRAMS,
    RANKS,
};

struct fitter {
    struct profile *into;
    const struct profile *from;
    const struct series_rules *rules;
    GHashTable *program_keys;
    struct interner *service_keys; /* of struct service_key */
    GArray *value_counts;          /* of unsigned, by the number in service_keys */
};

struct service_key {
    string_id service, key;
};

const char *series_service(const struct profile *profile, label_set_id set)
{
    static const char *const keys[] = {"service_name", "service", LABEL_PROCESS};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const char *value = profile_label(profile, set, keys[i]);
        if (value)
            return value;
    }
    return "unknown_service";
}

static enum rank rank_of(const struct fitter *fitter, const char *key)
{
    static const char *const owners[] = {"service",   LABEL_PROCESS,    "host",     "namespace",
                                         "pod_name",  "container_name", "workload", "pod",
                                         "container", "cgroup",         "unit",     NULL};
    return g_strv_contains(owners, key)                       ? RANK_OWNER
           : g_str_has_prefix(key, POD_LABEL_PREFIX)          ? RANK_PODS
           : label_key_is_own(key)                            ? RANK_HEARTHS
           : g_hash_table_contains(fitter->program_keys, key) ? RANK_PROGRAMS
                                                              : RANK_AGENTS;
}

static unsigned *value_count(struct fitter *fitter, label_set_id set, string_id key)
{
    struct service_key pair = {.key = key};
    profile_find_string(fitter->from, series_service(fitter->from, set), &pair.service);
    uint32_t number = interner_add(fitter->service_keys, &pair, sizeof(pair));
    g_array_set_size(fitter->value_counts, interner_count(fitter->service_keys));
    return &g_array_index(fitter->value_counts, unsigned, number);
}

static void count_values(struct fitter *fitter, label_set_id set, struct interner *seen)
{
    size_t count;
    const struct label *labels = profile_labels(fitter->from, set, &count);
    string_id service = 0;
    profile_find_string(fitter->from, series_service(fitter->from, set), &service);
    for (size_t i = 0; i < count; i++) {
        string_id triple[] = {service, labels[i].key, labels[i].value};
        uint32_t seen_before = interner_count(seen);
        if (interner_add(seen, triple, sizeof(triple)) == seen_before)
            ++*value_count(fitter, set, labels[i].key);
    }
}

size_t series_length_without_cpu(const char *name)
{
    static const char *const families[] = {"kworker/",     "ksoftirqd/", "ktimers/",  "migration/", "cpuhp/",
                                           "idle_inject/", "irq/",       "irq_work/", "napi/",      "rcuc/",
                                           "rcuog/",       "rcuop/",     "swapper/"};
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
        if (g_str_has_prefix(name, families[i]))
            return strlen(families[i]) - 1;
    }
    return strlen(name);
}

/* A label that came earlier keeps its name. */
static label_set_id with_label(struct profile *into, label_set_id set, const char *name, const char *value,
                               bool names_process)
{
    if (profile_label(into, set, name))
        return set;
    const char *end;
    g_utf8_validate_len(
        value, MIN(names_process ? series_length_without_cpu(value) : strlen(value), VALUE_MAX_BYTES), &end);
    g_autofree char *shortened = g_strndup(value, end - value);
    return profile_with_label(into, set, name, shortened);
}

static label_set_id fit_label(struct fitter *fitter, label_set_id set, label_set_id original,
                              const struct label *label)
{
    static const char *const of_tasks[] = {LABEL_PID, LABEL_TID, LABEL_THREAD, "waker_tid", NULL};
    const char *key = profile_string(fitter->from, label->key);
    const char *value = profile_string(fitter->from, label->value);
    size_t count;
    profile_labels(fitter->into, set, &count);
    if (count + fitter->rules->later_labels >= MAX_LABELS)
        return set;
    if (!g_strv_contains((const char *const *)fitter->rules->kept_keys, key)) {
        if (g_strv_contains(of_tasks, key))
            return set;
        enum rank rank = rank_of(fitter, key);
        if (rank != RANK_OWNER && rank != RANK_PODS &&
            *value_count(fitter, original, label->key) > MAX_VALUES)
            value = "[other]";
    }
    g_autofree char *name = fitter->rules->name(fitter->from, original, key);
    return with_label(fitter->into, set, name, value,
                      g_str_equal(key, LABEL_PROCESS) || g_str_equal(key, "service"));
}

static label_set_id fit_labels(struct fitter *fitter, label_set_id original)
{
    const char *service_key = fitter->rules->service_key;
    label_set_id set =
        service_key ? with_label(fitter->into, 0, service_key, series_service(fitter->from, original), true)
                    : 0;
    size_t count;
    const struct label *labels = profile_labels(fitter->from, original, &count);
    for (enum rank rank = 0; rank < RANKS; rank++) {
        for (size_t i = 0; i < count; i++) {
            if (rank_of(fitter, profile_string(fitter->from, labels[i].key)) == rank)
                set = fit_label(fitter, set, original, &labels[i]);
        }
    }
    return set;
}

/* Pyroscope would cut the innermost frames without a word. */
static stack_id fit_stack(struct profile *profile, stack_id id)
{
    size_t depth;
    const frame_id *frames = profile_stack(profile, id, &depth);
    if (depth <= MAX_DEPTH)
        return id;
    g_autofree frame_id *kept = g_memdup2(frames + depth - MAX_DEPTH, MAX_DEPTH * sizeof(*frames));
    kept[0] = profile_add_named_frame(profile, MARKER_TRUNCATED, FRAME_MARKER);
    return profile_add_stack(profile, kept, MAX_DEPTH);
}

/* By the number of each set that a pushed sample has, the fitted one. */
static label_set_id *fit_label_sets(struct profile *into, const struct profile *from,
                                    const struct series_rules *rules)
{
    g_autoptr(GHashTable) program_keys = label_keys_of_programs(from);
    AUTO(interner) service_keys = interner_create();
    AUTO(interner) seen = interner_create();
    g_autoptr(GArray) value_counts = g_array_new(FALSE, TRUE, sizeof(unsigned));
    struct fitter fitter = {into, from, rules, program_keys, service_keys, value_counts};

    uint32_t set_count = profile_label_set_count(from);
    g_autofree bool *is_used = g_new0(bool, set_count);
    size_t count;
    const struct sample *samples = profile_samples(from, &count);
    for (size_t i = 0; i < count; i++)
        is_used[samples[i].labels] |= !is_side_event(profile_event(from, samples[i].event)->name);
    for (label_set_id set = 0; set < set_count; set++) {
        if (is_used[set])
            count_values(&fitter, set, seen);
    }
    label_set_id *fitted = g_new0(label_set_id, set_count);
    for (label_set_id set = 0; set < set_count; set++)
        fitted[set] = is_used[set] ? fit_labels(&fitter, set) : 0;
    return fitted;
}

struct profile *series_fit(const struct profile *from, const struct series_rules *rules)
{
    struct profile *into = profile_with_events_of(from);
    AUTO(copier) copier = copier_create(into, from);
    copier_drop_named_addresses(copier);
    g_autofree label_set_id *fitted = fit_label_sets(into, from, rules);
    size_t count;
    const struct sample *samples = profile_samples(from, &count);
    for (size_t i = 0; i < count; i++) {
        struct sample sample = samples[i];
        const char *event = profile_event(from, sample.event)->name;
        if (is_side_event(event))
            continue;
        /* Events may have the same types, as alloc and malloc do, and must not be taken for copies. */
        g_autofree char *short_event =
            g_utf8_substring(event, 0, MIN(g_utf8_strlen(event, -1), VALUE_MAX_BYTES / 4));
        sample.labels = profile_with_label(into, fitted[sample.labels], LABEL_PUSHED_EVENT, short_event);
        sample.stack = fit_stack(into, copier_stack(copier, sample.stack));
        sample.window = profile_add_window(into, profile_window(from, sample.window));
        profile_add_sample(into, &sample);
    }
    return into;
}
