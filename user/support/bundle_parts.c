#include "support/bundle_parts.h"

#include <string.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "export/export.h"
#include "import/bundle/bundle.h"
#include "profile/views/selection.h"
#include "support/doctor.h"

static bool add_export(struct bundle_archive *archive, const char *name, const char *what, const char *format,
                       const struct export_request *request, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(GBytes) bytes = export_to_bytes(export_format_find(format, NULL), request, &cause);
    if (!bytes) {
        bundle_add_missing(archive, what, cause->message);
        return fail(error, "%s", cause->message);
    }
    bundle_add_bytes(archive, name, what, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    return true;
}

static void add_event(struct bundle_archive *archive, const struct profile *profile, const char *event)
{
    static const struct {
        const char *suffix, *what, *format;
        struct export_options options;
    } views[] = {
        {".svg", "the flame graph", "svg", {.limit = 0}},
        {"-reversed.svg", "the reversed flame graph", "svg", {.view.reverse = true, .graph.inverted = true}},
        {"-top.txt", "the top ten", "top", {.limit = 10}},
    };
    g_autofree char *stem = g_strcanon(g_strdup(event), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-", '_');
    for (size_t i = 0; i < G_N_ELEMENTS(views); i++) {
        g_autofree char *name = g_strconcat(stem, views[i].suffix, NULL);
        g_autofree char *what = g_strdup_printf("%s of %s", views[i].what, event);
        struct export_request request = {.profile = profile, .event = event, .options = &views[i].options};
        add_export(archive, name, what, views[i].format, &request, NULL);
    }
}

bool bundle_add_profile(struct bundle_archive *archive, const struct profile *profile, GError **error)
{
    const struct export_options defaults = {0};
    const struct export_request whole = {.profile = profile, .options = &defaults};
    if (!add_export(archive, BUNDLE_RECORDING_MEMBER, "the recording", "pprof", &whole, error))
        return false;
    add_export(archive, "profile.html", "the recording as a page", "html", &whole, NULL);
    g_auto(GStrv) events = selection_names(profile);
    for (char **event = events; *event; event++)
        add_event(archive, profile, *event);
    return true;
}

char *bundle_describe_clocks(void)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *time = g_date_time_format(now, "%Y-%m-%dT%H:%M:%S.%f%:z %Z");
    return g_strdup_printf("%s, uptime %.3f s, monotonic clock %.3f s", time,
                           (double)clock_read_ns(CLOCK_BOOTTIME) / NS_PER_S,
                           (double)clock_monotonic_ns() / NS_PER_S);
}

static void add_system_map(struct bundle_archive *archive, const char *release)
{
    /* Debian keeps the real one apart from /boot, and Fedora with the modules. */
    g_autofree char *debug = g_strconcat("/usr/lib/debug/boot/System.map-", release, NULL);
    g_autofree char *modules = g_strconcat("/lib/modules/", release, "/System.map", NULL);
    g_autofree char *boot = g_strconcat("/boot/System.map-", release, NULL);
    const char *path = access(debug, R_OK) == 0 ? debug : access(modules, R_OK) == 0 ? modules : boot;
    bundle_add_path(archive, "system/System.map", "the kernel's System.map", path);
}

void bundle_add_machine(struct bundle_archive *archive, const char *start_clocks)
{
    static const struct {
        const char *name, *what, *path;
    } files[] = {
        {"system/os-release", "the distribution", "/etc/os-release"},
        {"system/cpuinfo", "the processors", "/proc/cpuinfo"},
        {"system/meminfo", "the use of memory", "/proc/meminfo"},
        {"system/loadavg", "the load averages", "/proc/loadavg"},
        {"system/kallsyms", "the running kernel's symbols", "/proc/kallsyms"},
    };
    g_autofree char *end_clocks = bundle_describe_clocks();
    g_autofree char *times = g_strdup_printf("start:   %s\nbundled: %s\n", start_clocks, end_clocks);
    bundle_add_text(archive, "system/time.txt", "when the recording began, with zone and uptime", times);

    struct utsname system;
    uname(&system);
    g_autofree char *kernel = g_strdup_printf("%s %s %s %s %s\n", system.sysname, system.nodename,
                                              system.release, system.version, system.machine);
    bundle_add_text(archive, "system/uname.txt", "the host and its kernel", kernel);
    g_autoptr(GString) findings = g_string_new(NULL);
    doctor_examine_machine(findings);
    bundle_add_text(archive, "system/doctor.txt", "what 'hearth doctor' says of the machine", findings->str);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        bundle_add_path(archive, files[i].name, files[i].what, files[i].path);
    add_system_map(archive, system.release);
}
