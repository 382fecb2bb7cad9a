#include "cli/output/notices.h"

#include <string.h>

#include "base/notice.h"
#include "profile/views/selection.h"
#include "profile/views/where_miss.h"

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
    g_autofree char *miss = where_explain_miss_in(filter->where, request->profile);
    notice("%s", miss ? miss : "no sample passes the filters");
}
