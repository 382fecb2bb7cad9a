/* The table of who waits: that of the hottest frames, with each stack cut off at its waiter. */
#include <string.h>

#include "export/writers.h"
#include "profile/analysis/waiters.h"

static const char *first_kind_of_wait(const struct profile *profile)
{
    event_id id;
    if (profile_find_event(profile, "offcpu", &id))
        return "offcpu";
    for (id = 0; id < profile_event_count(profile); id++) {
        if (event_has_trait(profile_event(profile, id)->name, EVENT_IS_WAIT))
            return profile_event(profile, id)->name;
    }
    return NULL;
}

static void write_legend(const char *event, double idle_share, FILE *out)
{
    bool of_tasks = strcmp(event, EVENT_NAME_TASKS) == 0;
    fputs(of_tasks ? "Self goes to the innermost function outside Go's runtime, locks and I/O.\n"
                   : "Self goes to the innermost Java method outside the JDK's locks, or else the innermost "
                     "user frame.\n",
          out);
    if (idle_share >= 0.5)
        fprintf(out, "%.0f%% of this is %s waiting for work; --hide-idle leaves that out.\n",
                100 * idle_share, of_tasks ? "goroutines" : "threads");
}

bool waiters_write(const struct export_request *request, FILE *out, GError **error)
{
    struct export_request cut_request = *request;
    cut_request.event = request->event ? request->event : first_kind_of_wait(request->profile);
    if (!cut_request.event)
        return fail(error, "the profile holds no waits; record with -e offcpu or wall, or choose an event "
                           "with -e");
    struct selection selection;
    if (!selection_find(request->profile, cut_request.event, &selection, error))
        return false;
    AUTO(profile) cut = profile_create();
    double idle_share = waiters_find(request->profile, &selection, cut);
    cut_request.profile = cut;
    if (!top_table_write(&cut_request, out, error))
        return false;
    if (!request->options->json)
        write_legend(cut_request.event, idle_share, out);
    return true;
}
