/* A store as a source. */
#include "agent/source/source.h"
#include "base/clock.h"
#include "base/notice.h"
#include "base/units.h"
#include "profile/model/length.h"
#include "store/log_damage.h"
#include "store/query.h"

/* A range is expected to be off by a window or so; only more than this is worth a notice. */
#define NOTICED_EXCESS_NS (60 * NS_PER_S)

/* A value's presence is known to about this part of the range. Finer would mean reading every window. */
#define PRESENCE_RESOLUTION 48

static struct store_query query_of(const struct source_query *query)
{
    return (struct store_query){query->from_unix_ns, query->to_unix_ns,       query->events,
                                query->where,        query->max_memory_bytes, query->default_event_only};
}

static struct profile *read_profile(const struct source *source, const struct source_query *query,
                                    GError **error)
{
    struct store_query asked = query_of(query);
    return store_query(source->location, &asked, error);
}

static char *format_time_range(struct window range)
{
    g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(range.start_unix_ns / NS_PER_S);
    g_autoptr(GDateTime) end =
        g_date_time_new_from_unix_utc((range.start_unix_ns + range.duration_ns) / NS_PER_S);
    g_autofree char *from = g_date_time_format_iso8601(start), *to = g_date_time_format_iso8601(end);
    return g_strconcat(from, " to ", to, NULL);
}

static void explain_empty_range(const char *directory)
{
    struct window extent;
    if (!store_query_extent(directory, &extent, NULL) || extent.duration_ns == 0) {
        notice("the store has no windows yet");
        return;
    }
    g_autofree char *held = format_time_range(extent);
    notice("the store has nothing for that time; it reaches from %s", held);
}

static void tell_of_partly_recorded(const struct profile *profile)
{
    g_autoptr(GString) text = g_string_new(NULL);
    int64_t whole_ns = length_recorded_ns(profile);
    for (event_id id = 0; id < profile_event_count(profile); id++) {
        const char *name = profile_event(profile, id)->name;
        int64_t own_ns = length_of_event_ns(profile, name);
        if (own_ns < whole_ns)
            g_string_append_printf(text, "%s%s %d%%", text->len ? ", " : "", name,
                                   (int)(100 * (double)own_ns / (double)whole_ns));
    }
    if (text->len)
        notice("recorded for only a part of that time: %s", text->str);
}

static void tell_of_differences(const struct source *source, const struct source_query *query,
                                const struct profile *profile)
{
    if (log_is_damaged(source->location))
        notice("the store's log is damaged, so its latest windows are missing or incomplete");
    if (profile_window_count(profile) == 0) {
        explain_empty_range(source->location);
        return;
    }
    size_t samples;
    profile_samples(profile, &samples);
    if (samples == 0 && query->where && query->where->len) {
        struct store_query asked = query_of(query);
        g_autofree char *miss = store_explain_miss(source->location, &asked);
        notice("%s", miss ? miss : "no sample of that event has those labels");
    }
    struct window range = profile_time_range(profile);
    g_autofree char *shown = format_time_range(range);
    int64_t end_unix_ns = range.start_unix_ns + range.duration_ns;
    if (range.start_unix_ns + NOTICED_EXCESS_NS < query->from_unix_ns ||
        end_unix_ns - NOTICED_EXCESS_NS > query->to_unix_ns)
        notice("showing %s, as the store has nothing finer for that time", shown);
    else if ((query->from_unix_ns != INT64_MIN &&
              range.start_unix_ns - NOTICED_EXCESS_NS > query->from_unix_ns) ||
             (query->to_unix_ns != INT64_MAX && end_unix_ns + NOTICED_EXCESS_NS < query->to_unix_ns))
        notice("showing %s, which is less than was asked for", shown);
    g_autofree char *gaps = format_duration(length_unrecorded_ns(profile));
    if (length_unrecorded_ns(profile) >= NOTICED_EXCESS_NS)
        notice("nothing was recorded for %s of that time", gaps);
    tell_of_partly_recorded(profile);
    const char *merged = profile_label(profile, profile_facts(profile), STORE_FACT_MERGED_LABEL);
    if (merged)
        notice("this may be inexact: for want of room, some in that time were stored with "
               "%s=" STORE_OTHER,
               merged);
}

static struct profile *read_timeline(const struct source *source, const struct source_query *query,
                                     int resolution, GError **error)
{
    struct store_query asked = query_of(query);
    return store_query_timeline(source->location, &asked, resolution, error);
}

static struct profile *read_labels(const struct source *source, const struct source_query *query,
                                   G_GNUC_UNUSED unsigned most_values, GError **error)
{
    struct store_query asked = query_of(query);
    return store_query_labels(source->location, &asked, error);
}

static struct host_totals *read_totals(const struct source *source, const struct source_query *query,
                                       const char *event, const char *key, GError **error)
{
    struct store_query asked = query_of(query);
    return store_query_by_host(source->location, &asked, PRESENCE_RESOLUTION, event, key, error);
}

static bool read_latest(const struct source *source, G_GNUC_UNUSED const struct source_query *query,
                        int64_t *unix_ns, GError **error)
{
    struct window extent = {0};
    bool found = store_query_extent(source->location, &extent, error);
    *unix_ns = add_saturating(extent.start_unix_ns, extent.duration_ns);
    return found;
}

const struct source_kind store_source = {
    .option = "--store",
    .profile = read_profile,
    .tell_of_differences = tell_of_differences,
    .timeline = read_timeline,
    .labels = read_labels,
    .totals = read_totals,
    .latest = read_latest,
};
