#include "profile/analysis/history.h"

#include "base/units.h"
#include "profile/analysis/explain.h"
#include "profile/model/merge.h"

#define PARTS 4

/* Takes the means of the levels out, and lists those that had any. */
static char **take_levels(struct profile *profile)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    g_autofree bool *has_samples = g_new0(bool, profile_event_count(profile) + 1);
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t i = 0; i < count; i++)
        has_samples[samples[i].event] = true;
    for (event_id id = 0; id < profile_event_count(profile); id++) {
        if (!has_samples[id] || !event_has_trait(profile_event(profile, id)->name, EVENT_IS_LEVEL))
            continue;
        g_strv_builder_add(names, profile_event(profile, id)->name);
        profile_scale(profile, id, MEASURE_BYTES, 0);
    }
    return g_strv_builder_end(names);
}

/* Those of the whole are to stand, and merging would make lists of them. */
static void drop_facts(struct profile *part)
{
    for (;;) {
        size_t count;
        const struct label *facts = profile_labels(part, profile_facts(part), &count);
        if (!count)
            return;
        profile_set_fact(part, profile_string(part, facts[0].key), NULL);
    }
}

struct profile *history_load(const struct history *history, GError **error)
{
    AUTO(profile) profile = history->query(history, history->from_unix_ns, history->to_unix_ns, NULL, error);
    if (!profile)
        return NULL;
    g_auto(GStrv) levels = take_levels(profile);
    struct window range = profile_time_range(profile), previous = {0};
    for (int i = 0; *levels && i < PARTS; i++) {
        int64_t from_unix_ns = range.start_unix_ns + range.duration_ns / PARTS * i;
        AUTO(profile)
        part = history->query(history, from_unix_ns, from_unix_ns + range.duration_ns / PARTS, levels, error);
        if (!part)
            return NULL;
        /* Parts that lie inside one stored window all give that window. */
        struct window covered = profile_time_range(part);
        if (!covered.duration_ns || (i && covered.start_unix_ns == previous.start_unix_ns))
            continue;
        previous = covered;
        drop_facts(part);
        if (!profile_merge(profile, part, error))
            return NULL;
    }
    return g_steal_pointer(&profile);
}

static void append_bound(GString *command, const char *option, int64_t unix_ns)
{
    g_autofree char *time = format_time(MAX(unix_ns, 0), 3);
    command_line_append(command, option);
    command_line_append(command, time);
}

char *history_command(const struct history *history, const struct profile *loaded)
{
    GString *command = g_string_new("hearth query");
    command_line_append(command, history->option);
    command_line_append(command, history->location);
    struct window range = profile_time_range(loaded);
    append_bound(command, "--from",
                 history->from_unix_ns != INT64_MIN ? history->from_unix_ns : range.start_unix_ns);
    append_bound(command, "--to",
                 history->to_unix_ns != INT64_MAX ? history->to_unix_ns
                                                  : add_saturating(range.start_unix_ns, range.duration_ns));
    for (guint i = 0; history->where && i < history->where->len; i++)
        command_line_append(g_string_append(command, " --where"), history->where->pdata[i]);
    return g_string_free(command, FALSE);
}
