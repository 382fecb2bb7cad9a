#include "kubernetes/kubernetes.h"

#include <string.h>

#include "base/clock.h"
#include "kubernetes/pod_watch.h"
#include "profile/model/copier.h"

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-._"
/* A pod that is deleted by force may run on for a while, with no sample. */
#define LINGER_MARGIN_NS (300 * NS_PER_S)

enum {
    MOST_LABEL_KEYS = 16,
    /* A container's name is awaited for this part of the server's timeout, so usually for 5 s. */
    PATIENCES_PER_TIMEOUT = 6,
};

struct kubernetes {
    struct api_server *server;
    struct pod_table *table;
    struct pod_watch *watch;
};

static bool is_made_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

static bool check_label_keys(const GPtrArray *keys, GError **error)
{
    if (keys->len > MOST_LABEL_KEYS)
        return fail_usage(error, "--pod-label may be given %d times at most", MOST_LABEL_KEYS);
    for (guint i = 0; i < keys->len; i++) {
        const char *key = keys->pdata[i];
        if (!is_made_of(key, NAME_CHARACTERS "/"))
            return fail_usage(
                error, "--pod-label: '%s' is not a label's key, such as app.kubernetes.io/version", key);
        g_autofree char *name = pod_label_name(key);
        for (guint j = 0; j < i; j++) {
            g_autofree char *other = pod_label_name(keys->pdata[j]);
            if (strcmp(name, other) == 0 && strcmp(key, keys->pdata[j]) != 0)
                return fail_usage(error, "--pod-label: '%s' and '%s' would both be %s",
                                  (char *)keys->pdata[j], key, name);
        }
    }
    return true;
}

bool kubernetes_start(const struct kubernetes_settings *settings, int64_t window_ns,
                      struct kubernetes **kubernetes, GError **error)
{
    *kubernetes = NULL;
    if (!settings->node)
        return (!settings->url && !settings->label_keys->len) ||
               fail_usage(error, "--kubernetes-url and --pod-label need --kubernetes NODE");
    if (settings->node[0] == '-' || !is_made_of(settings->node, NAME_CHARACTERS))
        return fail_usage(error, "--kubernetes takes this node's name, as in 'kubectl get nodes', not '%s'",
                          settings->node);
    if (!check_label_keys(settings->label_keys, error))
        return false;
    struct api_server *server = api_server_create(settings->url, error);
    if (!server)
        return false;
    struct pod_table *table =
        pod_table_create((const char *const *)settings->label_keys->pdata, 2 * window_ns + LINGER_MARGIN_NS);
    *kubernetes = g_new(struct kubernetes, 1);
    **kubernetes = (struct kubernetes){server, table, pod_watch_start(server, settings->node, table)};
    return true;
}

void kubernetes_stop(struct kubernetes *kubernetes)
{
    if (!kubernetes)
        return;
    pod_watch_stop(kubernetes->watch);
    pod_table_destroy(kubernetes->table);
    api_server_destroy(kubernetes->server);
    g_free(kubernetes);
}

static void append_labels(void *table, const struct placement *placement, struct profile *profile,
                          GArray *labels)
{
    pod_table_label(table, placement, profile, labels, clock_monotonic_ns());
}

struct pod_labeller kubernetes_labeller(struct kubernetes *kubernetes)
{
    return kubernetes ? (struct pod_labeller){append_labels, kubernetes->table} : (struct pod_labeller){0};
}

static char *find_late_name(struct kubernetes *kubernetes, const struct profile *window, label_set_id set,
                            int64_t *unnamed_since_ns)
{
    *unnamed_since_ns = 0;
    struct placement placement = {
        .cgroup = (char *)profile_label(window, set, LABEL_CGROUP),
        .container_id = (char *)profile_label(window, set, LABEL_CONTAINER),
        .pod_uid = (char *)profile_label(window, set, LABEL_POD),
    };
    if (!placement.cgroup || !placement.container_id || !placement.pod_uid ||
        !profile_label(window, set, LABEL_POD_NAME) || profile_label(window, set, LABEL_CONTAINER_NAME))
        return NULL;
    return pod_table_container_name(kubernetes->table, &placement, unnamed_since_ns);
}

bool kubernetes_expects_names(struct kubernetes *kubernetes, const struct profile *window, int64_t waited_ns)
{
    if (!kubernetes || !pod_watch_counts(kubernetes->watch).is_up)
        return false;
    int64_t patience_ns = api_server_timeout_ns(kubernetes->server) / PATIENCES_PER_TIMEOUT;
    /* The table remembers only so many of a pod's unnamed containers, and takes the others for new ones. */
    if (waited_ns >= patience_ns)
        return false;
    for (label_set_id set = 0; set < profile_label_set_count(window); set++) {
        int64_t unnamed_since_ns;
        g_free(find_late_name(kubernetes, window, set, &unnamed_since_ns));
        if (unnamed_since_ns && clock_monotonic_ns() - unnamed_since_ns < patience_ns)
            return true;
    }
    return false;
}

/* `names` has one for each label set, or NULL. */
static struct profile *copy_with_names(const struct profile *window, const GPtrArray *names)
{
    struct profile *copy = profile_create();
    AUTO(copier) copier = copier_create(copy, window);
    for (event_id id = 0; id < profile_event_count(window); id++)
        profile_add_event(copy, profile_event(window, id));
    for (window_id id = 0; id < profile_window_count(window); id++)
        profile_add_window(copy, profile_window(window, id));
    size_t count;
    const struct label *facts = profile_labels(window, profile_facts(window), &count);
    for (size_t i = 0; i < count; i++)
        profile_set_fact(copy, profile_string(window, facts[i].key), profile_string(window, facts[i].value));
    const struct sample *samples = profile_samples(window, &count);
    for (size_t i = 0; i < count; i++) {
        struct sample sample = samples[i];
        const char *name = names->pdata[sample.labels];
        sample.stack = copier_stack(copier, sample.stack);
        sample.labels = copier_labels(copier, sample.labels);
        if (name)
            sample.labels = profile_with_label(copy, sample.labels, LABEL_CONTAINER_NAME, name);
        profile_add_sample(copy, &sample);
    }
    return copy;
}

struct profile *kubernetes_name_late_containers(struct kubernetes *kubernetes, struct profile *window)
{
    if (!kubernetes)
        return window;
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    bool has_news = false;
    for (label_set_id set = 0; set < profile_label_set_count(window); set++) {
        int64_t unnamed_since_ns;
        g_ptr_array_add(names, find_late_name(kubernetes, window, set, &unnamed_since_ns));
        has_news |= names->pdata[set] != NULL;
    }
    if (!has_news)
        return window;
    struct profile *copy = copy_with_names(window, names);
    profile_destroy(window);
    return copy;
}

void kubernetes_append_metrics(struct kubernetes *kubernetes, GString *out)
{
    if (!kubernetes)
        return;
    struct watch_counts watch = pod_watch_counts(kubernetes->watch);
    struct pod_counts pods = pod_table_counts(kubernetes->table);
    const struct {
        const char *name, *help;
        uint64_t value;
    } rows[] = {
        {"up", "1 while this node's pods are being watched", watch.is_up},
        {"pods", "The node's pods that have not finished", pods.present},
        {"memory_bytes", "What their names take, with those of pods that have left", pods.bytes},
        {"lists_total", "Times that the pods were listed", watch.lists},
        {"expired_watches_total", "Watches that the API server could not resume", watch.expiries},
        {"failures_total", "Lists and watches that failed otherwise", watch.failures},
        {"dropped_pods_total", "Descriptions of pods that were unreadable or found no room", pods.dropped},
        {"misses_total", "Times that a thread's samples were in a pod that is not known", pods.misses},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *name = g_strconcat("hearth_kubernetes_", rows[i].name, NULL);
        g_string_append_printf(out, "# HELP %s %s.\n# TYPE %s %s\n%s %" G_GUINT64_FORMAT "\n", name,
                               rows[i].help, name, g_str_has_suffix(name, "_total") ? "counter" : "gauge",
                               name, rows[i].value);
    }
}
