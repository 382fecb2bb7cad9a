#include "cli/output/ranges.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/units.h"

bool range_parse_offsets(const char *from, const char *to, struct filter *filter, GError **error)
{
    if ((from && !parse_duration(from, &filter->from_ns, error)) ||
        (to && !parse_duration(to, &filter->to_ns, error)))
        return false;
    return !to || filter->to_ns > filter->from_ns || fail_usage(error, "--to must be later than --from");
}

bool range_check_offsets(const struct profile *profile, const struct filter *filter, GError **error)
{
    if (!filter->from_ns && !filter->to_ns)
        return true;
    struct window range = profile_time_range(profile);
    if (profile_window_count(profile) == 0)
        return fail(error,
                    "the input does not say when its samples were taken, so --from and --to cannot apply");
    struct window kept = filter_time_range(filter, profile);
    g_autofree char *length = format_duration(range.duration_ns);
    if (kept.duration_ns == 0)
        return fail(error, "no window lies between --from and --to; the input has %u in %s",
                    profile_window_count(profile), length);
    g_autofree char *start = format_duration(kept.start_unix_ns - range.start_unix_ns);
    g_autofree char *end = format_duration(kept.start_unix_ns - range.start_unix_ns + kept.duration_ns);
    notice("showing the windows from %s to %s of %s",
           kept.start_unix_ns == range.start_unix_ns ? "the start" : start, end, length);
    return true;
}

bool range_parse_times(const char *from, const char *to, int64_t *from_unix_ns, int64_t *to_unix_ns,
                       GError **error)
{
    int64_t now_unix_ns = clock_unix_ns();
    *from_unix_ns = INT64_MIN;
    *to_unix_ns = INT64_MAX;
    return (!from || parse_time(from, now_unix_ns, from_unix_ns, error)) &&
           (!to || parse_time(to, now_unix_ns, to_unix_ns, error)) &&
           (*from_unix_ns <= *to_unix_ns || fail_usage(error, "--from is later than --to"));
}
