#include "store/label_fitting.h"

#include <math.h>

#include "base/clock.h"
#include "process/container.h"
#include "profile/model/label_keys.h"

enum key_kind {
    KEY_TID = 1,
    KEY_THREAD = 2,
    KEY_PID = 4,
    KEY_OF_EVENT = 8, /* such as the state or the peer */
    KEY_OF_SERVICE = 16,
};

/* How much a set tells, in the order in which they are tried. */
enum grade {
    GRADE_TID,
    GRADE_THREAD_AND_PID,
    GRADE_PID,
    GRADE_THREAD,
    GRADE_EVENT,
    GRADE_SERVICE,
    GRADES,
};

static const unsigned merged_keys[GRADES] = {
    [GRADE_THREAD_AND_PID] = KEY_TID,
    [GRADE_PID] = KEY_TID | KEY_THREAD,
    [GRADE_THREAD] = KEY_TID | KEY_PID,
    [GRADE_EVENT] = KEY_TID | KEY_THREAD | KEY_PID,
    [GRADE_SERVICE] = KEY_TID | KEY_THREAD | KEY_PID | KEY_OF_EVENT,
};

enum {
    /* A set with its new string, their indexes, and a row in each sum. */
    USUAL_SET_BYTES = 128,
    /* The quota of sets is this share of --max-size. Credit adds up to half as many again. */
    QUOTA_SHARE_OF_LIMIT = 6,
    /* Of what is left, so that the first windows of a storm do not take all. */
    WINDOWS_SHARE_OF_QUOTA = 8,
    CREDITS_SHARE_OF_QUOTA = 64,
    /* For each window, also past the quota: a new service is always told from the others. */
    FEWEST_EVENT_SETS = 4,
};

#define USUAL_RETENTION_NS (NS_PER_S * 86400 * 30)

struct weighted_set {
    label_set_id id;
    double weight; /* the sum of its shares of each event */
};

struct fitting {
    struct dictionary *dictionary;
    const struct profile *window;
    GArray *sets;           /* those in use, the heaviest first */
    double allowed[GRADES]; /* how many more new sets of each grade */
    int64_t room_bytes;
    int64_t room_for_each_grade_bytes; /* that the finer ones leave to it */
};

static int compare_weights(const void *a, const void *b)
{
    const struct weighted_set *left = a, *right = b;
    return (left->weight < right->weight) - (left->weight > right->weight);
}

static GArray *weigh_sets(const struct profile *window)
{
    size_t count;
    const struct sample *samples = profile_samples(window, &count);
    g_autofree double *totals = g_new0(double, profile_event_count(window));
    g_autofree guint *places = g_new0(guint, profile_label_set_count(window)); /* plus one */
    GArray *sets = g_array_new(FALSE, FALSE, sizeof(struct weighted_set));
    for (const struct sample *sample = samples; sample < samples + count; sample++)
        totals[sample->event] +=
            (double)sample->values[profile_event(window, sample->event)->default_measure];
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        if (!places[sample->labels])
            places[sample->labels] =
                g_array_append_vals(sets, &(struct weighted_set){sample->labels, 0}, 1)->len;
        double value = (double)sample->values[profile_event(window, sample->event)->default_measure];
        g_array_index(sets, struct weighted_set, places[sample->labels] - 1).weight +=
            value / MAX(totals[sample->event], 1);
    }
    g_array_sort(sets, compare_weights);
    return sets;
}

static enum key_kind kind_of_key(const char *key)
{
    static const char *const service_keys[] = {
        LABEL_PROCESS, LABEL_SERVICE,   LABEL_CGROUP,   LABEL_UNIT,           LABEL_CONTAINER,
        LABEL_POD,     LABEL_NAMESPACE, LABEL_POD_NAME, LABEL_CONTAINER_NAME, LABEL_WORKLOAD,
        NULL};
    if (g_str_equal(key, LABEL_TID))
        return KEY_TID;
    if (g_str_equal(key, LABEL_THREAD))
        return KEY_THREAD;
    if (g_str_equal(key, LABEL_PID))
        return KEY_PID;
    return g_strv_contains(service_keys, key) || g_str_has_prefix(key, POD_LABEL_PREFIX) ? KEY_OF_SERVICE
                                                                                         : KEY_OF_EVENT;
}

static bool has_label(const struct profile *window, label_set_id set, struct label wanted)
{
    size_t count;
    const struct label *labels = profile_labels(window, set, &count);
    for (size_t i = 0; i < count; i++) {
        if (labels[i].key == wanted.key)
            return labels[i].value == wanted.value;
    }
    return false;
}

/* What all of the window's sets have in common, such as the host, and STORE_OTHER for the rest of what says
 * whose a sample is. */
static GArray *find_coarsest(const struct fitting *fitting)
{
    GArray *coarsest = g_array_new(FALSE, FALSE, sizeof(struct label));
    const struct weighted_set *sets = (struct weighted_set *)fitting->sets->data;
    size_t count = 0;
    const struct label *labels =
        fitting->sets->len ? profile_labels(fitting->window, sets[0].id, &count) : NULL;
    for (size_t i = 0; i < count; i++) {
        struct label label = labels[i];
        for (guint j = 1; j < fitting->sets->len && label.value != DICTIONARY_OTHER; j++) {
            if (!has_label(fitting->window, sets[j].id, label))
                label.value = DICTIONARY_OTHER;
        }
        if (label.value != DICTIONARY_OTHER ||
            kind_of_key(profile_string(fitting->window, label.key)) != KEY_OF_EVENT)
            g_array_append_val(coarsest, label);
    }
    return coarsest;
}

static bool is_common(const GArray *coarsest, struct label label)
{
    for (guint i = 0; i < coarsest->len; i++) {
        if (g_array_index(coarsest, struct label, i).key == label.key)
            return g_array_index(coarsest, struct label, i).value == label.value;
    }
    return false;
}

/* A set that the dictionary has already costs nothing. */
static uint64_t add_at_grade(struct fitting *fitting, const GArray *coarsest, label_set_id set,
                             enum grade grade)
{
    size_t count;
    const struct label *own = profile_labels(fitting->window, set, &count);
    g_autofree struct label *labels = g_memdup2(own, count * sizeof(*own));
    for (size_t i = 0; grade > GRADE_TID && i < count; i++) {
        if ((kind_of_key(profile_string(fitting->window, own[i].key)) & merged_keys[grade]) &&
            !is_common(coarsest, own[i]))
            labels[i].value = DICTIONARY_OTHER;
    }
    int64_t kept_bytes = fitting->room_for_each_grade_bytes * (GRADE_SERVICE - grade);
    int64_t room_bytes = fitting->allowed[grade] >= 1 ? MAX(fitting->room_bytes - kept_bytes, 0) : 0;
    int64_t left_bytes = room_bytes;
    uint64_t id = dictionary_add_labels(fitting->dictionary, labels, count, &left_bytes);
    fitting->room_bytes -= room_bytes - left_bytes;
    fitting->allowed[grade] -= left_bytes < room_bytes;
    return id;
}

/* The finest grade may fill half of the quota, and each coarser one an eighth more. */
static void set_allowances(struct fitting *fitting, const struct store_limits *limits,
                           struct label_ration *ration)
{
    double quota =
        limits->max_bytes ? (double)limits->max_bytes / QUOTA_SHARE_OF_LIMIT / USUAL_SET_BYTES : INFINITY;
    double stored = (double)dictionary_label_set_count(fitting->dictionary);
    for (enum grade grade = 0; grade < GRADES; grade++)
        fitting->allowed[grade] = floor(MAX(quota * (4 + grade) / 8 - stored, 0) / WINDOWS_SHARE_OF_QUOTA);
    fitting->allowed[GRADE_EVENT] = MAX(fitting->allowed[GRADE_EVENT], FEWEST_EVENT_SETS);
    /* So that after a storm the heaviest new threads are told apart again, long before it expires. */
    double share_of_retention = (double)MAX(profile_time_range(fitting->window).duration_ns, 1) /
                                (double)(limits->retention_ns ? limits->retention_ns : USUAL_RETENTION_NS);
    ration->credit_sets =
        MIN(ration->credit_sets + quota / 2 * share_of_retention, MAX(quota / CREDITS_SHARE_OF_QUOTA, 1));
    fitting->allowed[GRADE_TID] += ration->credit_sets;
}

struct fitted_labels labels_fit(struct dictionary *dictionary, const struct profile *window,
                                const struct store_limits *limits, struct label_ration *ration,
                                int64_t *room_bytes)
{
    g_autoptr(GArray) sets = weigh_sets(window);
    struct fitting fitting = {
        .dictionary = dictionary, .window = window, .sets = sets, .room_bytes = *room_bytes / 2};
    fitting.room_for_each_grade_bytes = fitting.room_bytes / 8;
    set_allowances(&fitting, limits, ration);
    struct fitted_labels fitted = {g_new(uint64_t, profile_label_set_count(window)),
                                   g_new0(bool, profile_label_set_count(window)), find_coarsest(&fitting)};
    for (guint i = 0; i < sets->len; i++) {
        label_set_id set = g_array_index(sets, struct weighted_set, i).id;
        uint64_t id = DICTIONARY_NO_ROOM;
        for (enum grade grade = 0; grade < GRADES && id == DICTIONARY_NO_ROOM; grade++) {
            id = add_at_grade(&fitting, fitted.coarsest, set, grade);
            fitted.is_merged[set] |= id == DICTIONARY_NO_ROOM;
        }
        fitted.ids[set] = id == DICTIONARY_NO_ROOM ? fitted_labels_add_coarsest(&fitted, dictionary) : id;
    }
    *room_bytes -= *room_bytes / 2 - fitting.room_bytes;
    ration->credit_sets = MIN(ration->credit_sets, fitting.allowed[GRADE_TID]);
    return fitted;
}

uint64_t fitted_labels_add_coarsest(const struct fitted_labels *labels, struct dictionary *dictionary)
{
    return dictionary_add_labels(dictionary, (struct label *)labels->coarsest->data, labels->coarsest->len,
                                 &(int64_t){INT64_MAX});
}

void fitted_labels_clear(struct fitted_labels *labels)
{
    g_free(labels->ids);
    g_free(labels->is_merged);
    g_array_unref(labels->coarsest);
}
