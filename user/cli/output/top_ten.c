#include "cli/output/top_ten.h"

#include <string.h>

#include "profile/views/selection.h"

enum {
    ROWS = 10
};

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
    bool of_waits = request.event && ((event_has_trait(request.event, EVENT_HAS_SINGLE_WAITS) &&
                                       event_has_trait(request.event, EVENT_IS_WAIT)) ||
                                      strcmp(request.event, EVENT_NAME_TASKS) == 0);
    return export_write(export_format_find(of_waits ? "waiters" : "top", NULL), &request, out, error);
}
