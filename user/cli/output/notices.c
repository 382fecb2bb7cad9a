#include "cli/output/notices.h"

#include <string.h>

#include "base/notice.h"
#include "profile/views/selection.h"

void output_notice_other_events(const struct export_request *request)
{
    const struct profile *profile = request->profile;
    const char *event = request->before ? selection_shared_default(request->before, profile, NULL) : NULL;
    struct selection shown;
    if (!selection_find(profile, event, &shown, NULL))
        return;
    g_auto(GStrv) names = selection_names(profile);
    g_autoptr(GString) others = g_string_new(NULL);
    for (char **name = names; *name; name++) {
        if (strcmp(*name, shown.event.name) != 0)
            g_string_append_printf(others, "%s%s", others->len ? ", " : "", *name);
    }
    if (others->len)
        notice("showing %s; -e chooses among the other events: %s", shown.event.name, others->str);
}

static size_t sample_count(const struct profile *profile)
{
    size_t count;
    profile_samples(profile, &count);
    return count;
}

/* The keys point into the profile. */
static GPtrArray *label_keys(const struct profile *profile)
{
    GPtrArray *keys = g_ptr_array_new();
    g_autofree bool *seen = g_new0(bool, profile_string_count(profile));
    size_t count, label_count;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t i = 0; i < count; i++) {
        const struct label *labels = profile_labels(profile, samples[i].labels, &label_count);
        for (size_t at = 0; at < label_count; at++) {
            if (!seen[labels[at].key])
                g_ptr_array_add(keys, (void *)profile_string(profile, labels[at].key));
            seen[labels[at].key] = true;
        }
    }
    return keys;
}

static bool notice_unknown_label(const struct profile *profile, const GPtrArray *where)
{
    g_autoptr(GPtrArray) keys = label_keys(profile);
    for (guint i = 0; where && i < where->len; i++) {
        g_autofree char *key = g_strndup(where->pdata[i], strcspn(where->pdata[i], "="));
        if (g_ptr_array_find_with_equal_func(keys, key, g_str_equal, NULL))
            continue;
        g_ptr_array_add(keys, NULL);
        g_autofree char *list = g_strjoinv(", ", (char **)keys->pdata);
        notice("no sample has the label '%s'; %s%s", key, *list ? "the labels are " : "there are no labels",
               list);
        return true;
    }
    return false;
}

static bool keeps_some(const struct export_options *options, const struct profile *profile)
{
    AUTO(profile) kept = filter_apply(&options->filter, profile, &options->view.naming);
    return sample_count(kept) > 0;
}

void output_notice_empty_filter(const struct export_request *request)
{
    const struct export_options *options = request->options;
    const struct filter *filter = &options->filter;
    if (!(filter->include || filter->exclude || filter->where) || !sample_count(request->profile) ||
        keeps_some(options, request->profile) || (request->before && keeps_some(options, request->before)))
        return;
    if (!notice_unknown_label(request->profile, filter->where))
        notice("no sample passes the filters");
}
