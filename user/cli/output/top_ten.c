#include "cli/output/top_ten.h"

#include "profile/analysis/waiters.h"

enum {
    ROWS = 10
};

static bool print_waiters(struct export_request request, const struct selection *selection, FILE *out,
                          GError **error)
{
    struct export_options unfiltered = *request.options;
    unfiltered.filter = (struct filter){0};
    AUTO(profile) kept = filter_apply(&request.options->filter, request.profile, &unfiltered.view.naming);
    AUTO(profile) cut = profile_create();
    double idle_share = waiters_find(kept, selection, cut);
    request.profile = cut;
    request.options = &unfiltered;
    if (!export_write(export_format_find("top", NULL), &request, out, error))
        return false;
    bool of_tasks = strcmp(request.event, EVENT_NAME_TASKS) == 0;
    fputs(of_tasks ? "Self goes to the innermost function outside Go's runtime, locks and I/O.\n"
                   : "Self goes to the innermost Java method outside the JDK's locks, or else the innermost "
                     "user frame.\n",
          out);
    if (idle_share >= 0.5)
        fprintf(out, "%.0f%% of this is %s waiting for work; --hide-idle leaves that out.\n",
                100 * idle_share, of_tasks ? "goroutines" : "threads");
    return true;
}

bool output_top_ten_print(const struct export_options *options, const struct profile *profile,
                          const char *event, FILE *out, GError **error)
{
    struct export_options export = *options;
    export.json = false;
    export.limit = ROWS;
    struct selection selection;
    enum measure measure;
    if (!selection_find(profile, g_strcmp0(event, "all") == 0 ? NULL : event, &selection, error))
        return false;
    if (!selection_measure(&selection.event, export.view.measure, &measure, NULL))
        export.view.measure = NULL;
    struct export_request request = {profile, selection.part_count ? selection.event.name : NULL,
                                     .options = &export};
    if (request.event && ((event_has_trait(request.event, EVENT_HAS_SINGLE_WAITS) &&
                           event_has_trait(request.event, EVENT_IS_WAIT)) ||
                          strcmp(request.event, EVENT_NAME_TASKS) == 0))
        return print_waiters(request, &selection, out, error);
    return export_write(export_format_find("top", NULL), &request, out, error);
}
