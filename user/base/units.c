#include "base/units.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"

struct unit {
    const char *suffix;
    int64_t factor;
};

#define KIB INT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (MIB * KIB)
#define TIB (GIB * KIB)

static bool parse_scaled(const char *text, const struct unit *units, int64_t *result)
{
    static const char digits[] = "0123456789";
    size_t whole_length = strspn(text, digits);
    const char *fraction = text + whole_length + (text[whole_length] == '.');
    size_t fraction_length = strspn(fraction, digits);
    if (whole_length + fraction_length == 0 || whole_length > 18)
        return false;
    while (units->suffix && g_ascii_strcasecmp(units->suffix, fraction + fraction_length) != 0)
        units++;
    if (!units->suffix)
        return false;
    double part = 0;
    for (size_t i = fraction_length; i > 0; i--)
        part = (part + (fraction[i - 1] - '0')) / 10;
    return !__builtin_mul_overflow(g_ascii_strtoll(text, NULL, 10), units->factor, result) &&
           !__builtin_add_overflow(*result, llround(part * (double)units->factor), result);
}

bool parse_duration(const char *text, int64_t *duration_ns, GError **error)
{
    static const struct unit units[] = {
        {"ns", 1},      {"us", NS_PER_US},    {"ms", NS_PER_MS},      {"s", NS_PER_S},
        {"", NS_PER_S}, {"m", 60 * NS_PER_S}, {"h", 3600 * NS_PER_S}, {"d", 86400 * NS_PER_S},
        {NULL, 0},
    };
    return parse_scaled(text, units, duration_ns) ||
           fail_usage(error, "'%s' is not a duration; write it like 500ms, 30s, 5m or 2h", text);
}

bool parse_size(const char *text, int64_t *bytes, GError **error)
{
    static const struct unit units[] = {
        {"", 1},    {"B", 1},    {"K", KIB},   {"KB", KIB},  {"KiB", KIB},
        {"M", MIB}, {"MB", MIB}, {"MiB", MIB}, {"G", GIB},   {"GB", GIB},
        {"T", TIB}, {"TB", TIB}, {"GiB", GIB}, {"TiB", TIB}, {NULL, 0},
    };
    return parse_scaled(text, units, bytes) ||
           fail_usage(error, "'%s' is not a size; write it like 500M or 2G", text);
}

/* Also what people type: without a zone it is local time, and the seconds or the whole time may be missing.
 */
static bool parse_rfc3339(const char *text, int64_t *unix_ns)
{
    static const char midnight[] = "YYYY-MM-DDT00:00:00";
    size_t length = strlen(text);
    bool is_short =
        (length == strlen("YYYY-MM-DD") || length == strlen("YYYY-MM-DDT00:00")) && text[4] == '-';
    g_autofree char *whole = g_strconcat(text, is_short ? midnight + length : "", NULL);
    g_autoptr(GTimeZone) local = g_time_zone_new_local();
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(whole, local);
    return time && !__builtin_mul_overflow(g_date_time_to_unix(time), NS_PER_S, unix_ns) &&
           !__builtin_add_overflow(*unix_ns, g_date_time_get_microsecond(time) * NS_PER_US, unix_ns);
}

bool parse_time(const char *text, int64_t now_unix_ns, int64_t *unix_ns, GError **error)
{
    static const struct unit seconds[] = {{"", NS_PER_S}, {NULL, 0}};
    int64_t ago_ns = 0;
    if (strcmp(text, "now") == 0 || (text[0] == '-' && parse_duration(text + 1, &ago_ns, NULL))) {
        *unix_ns = now_unix_ns - ago_ns;
        return true;
    }
    return parse_scaled(text, seconds, unix_ns) || parse_rfc3339(text, unix_ns) ||
           fail_usage(error,
                      "'%s' is not a time; write it like 2026-01-31T03:00:00Z, Unix seconds, now or -15m",
                      text);
}

/* `units` runs from the largest to one whose factor is 1. */
static char *format_scaled(int64_t value, const struct unit *units)
{
    while (units->factor > 1 && fabs((double)value) < (double)units->factor)
        units++;
    double scaled = (double)value / (double)units->factor;
    int decimals = units->factor == 1 || fabs(scaled) >= 100 ? 0 : fabs(scaled) >= 10 ? 1 : 2;
    return g_strdup_printf("%.*f %s", decimals, scaled, units->suffix);
}

char *format_duration(int64_t duration_ns)
{
    static const struct unit units[] = {{"s", NS_PER_S}, {"ms", NS_PER_MS}, {"us", NS_PER_US}, {"ns", 1}};
    return format_scaled(duration_ns, units);
}

char *format_size(int64_t bytes)
{
    static const struct unit units[] = {{"TiB", TIB}, {"GiB", GIB}, {"MiB", MIB}, {"KiB", KIB}, {"B", 1}};
    return format_scaled(bytes, units);
}

char *format_count(int64_t count)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%" PRId64, count);
    for (gssize at = (gssize)text->len - 3; at > (count < 0); at -= 3)
        g_string_insert_c(text, at, ',');
    return g_string_free(text, FALSE);
}

char *format_time(int64_t unix_ns, int decimals)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(unix_ns / NS_PER_S);
    g_autofree char *seconds = g_date_time_format(time, "%FT%T");
    g_autofree char *fraction = g_strdup_printf("%09d", (int)(unix_ns % NS_PER_S));
    return g_strdup_printf("%s.%.*sZ", seconds, decimals, fraction);
}
