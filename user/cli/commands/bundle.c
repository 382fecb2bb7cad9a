/* hearth bundle: a recording, and all that a support engineer would ask for next, in one archive. */
#include "base/atomic_file.h"
#include "base/clock.h"
#include "base/notice.h"
#include "cli/command.h"
#include "cli/output/output.h"
#include "cli/output/summary.h"
#include "cli/target/recording.h"
#include "support/added_files.h"
#include "support/bundle_parts.h"
#include "support/core_dump.h"
#include "support/evidence.h"

#define EXIT_PATIENCE_NS (5 * NS_PER_S)

enum {
    DEFAULT_FREQUENCY_HZ = 99
};

extern const struct command bundle_command;

typedef struct bundle_options {
    char **event_lists, **events, **added;
    char *duration, *path;
    int frequency_hz;
    gboolean core;
    int64_t duration_ns;
    struct capture_options capture;
} BundleOptions;

static void clear_options(struct bundle_options *options)
{
    g_strfreev(options->event_lists);
    g_strfreev(options->events);
    g_strfreev(options->added);
    g_free(options->duration);
    g_free(options->path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BundleOptions, clear_options)

static char *default_path(void)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *date = g_date_time_format(now, "%Y%m%d_%H%M%S");
    g_autofree char *host =
        g_strcanon(g_strdup(g_get_host_name()), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-.", '_');
    return g_strdup_printf("diag_hearth_%s_%s.tar.gz", host, date);
}

static bool names_an_archive(const char *path)
{
    return g_str_has_suffix(path, ".tar.gz") || g_str_has_suffix(path, ".tgz") || g_str_equal(path, "-") ||
           g_str_has_prefix(path, "/dev/");
}

static bool check_options(struct bundle_options *options, enum capture_scope scope, GError **error)
{
    options->events =
        output_split_events(options->event_lists ? options->event_lists : (char *[]){"cpu", NULL});
    options->path = options->path ? options->path : default_path();
    if (!names_an_archive(options->path))
        return fail_usage(error, "a bundle is a gzipped tar file; end its name in .tar.gz or .tgz");
    if (!command_parse_duration(options->duration, &options->duration_ns, error))
        return false;
    if (!options->events)
        return fail_usage(error, "-e was given no event");
    options->capture.events = (const char *const *)options->events;
    options->capture.frequency_hz = (unsigned)options->frequency_hz;
    if (!capture_check_options(&options->capture, error))
        return false;
    if (options->core && scope != CAPTURE_PROCESSES && scope != CAPTURE_COMMAND)
        return fail_usage(error, "--core would pause every process; choose some with -p");
    /* A launched command may yet make its log. */
    for (char **path = options->added; path && *path && scope != CAPTURE_COMMAND; path++) {
        if (!added_file_check(*path, error))
            return false;
    }
    return (!options->core || core_dump_check(error)) && atomic_file_check(options->path, error);
}

/* What is gathered while the recording runs. */
typedef struct gathering {
    const struct target *target;
    struct evidence *evidence;
    char *start_clocks;
} Gathering;

static void clear_gathering(struct gathering *gathering)
{
    evidence_destroy(gathering->evidence);
    g_free(gathering->start_clocks);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Gathering, clear_gathering)

static void gather(void *data)
{
    struct gathering *gathering = data;
    if (!gathering->evidence) {
        gathering->start_clocks = bundle_describe_clocks();
        gathering->evidence = evidence_create(target_for_capture(gathering->target));
    }
    evidence_look(gathering->evidence);
}

static void conclude(void *data)
{
    evidence_conclude(((struct gathering *)data)->evidence);
}

static bool make_bundle(const struct bundle_options *options, struct target *target, GError **error)
{
    g_auto(Gathering) gathering = {.target = target};
    const struct recording_observer observer = {gather, conclude, &gathering};
    AUTO(capture) capture = NULL;
    AUTO(profile)
    profile = recording_run(target, options->capture, options->duration_ns, &observer, &capture, error);
    if (!profile)
        return false;
    struct evidence *evidence = gathering.evidence;
    profile = evidence_name_threads(evidence, profile);
    summary_print(profile, stderr);

    AUTO(bundle_archive) archive = bundle_archive_create(options->path, error);
    if (!archive || !bundle_add_profile(archive, profile, error))
        return false;
    g_autofree char *scratch = g_path_get_dirname(options->path);
    if (options->core)
        evidence_add_cores(evidence, archive, scratch);
    /* A launched command may write its perf map and the end of its logs as it exits. */
    target_end_command(target, EXIT_PATIENCE_NS);
    evidence_add(evidence, archive, profile);
    bundle_add_machine(archive, gathering.start_clocks);
    bundle_add_user_files(archive, options->added);
    if (!bundle_archive_commit(archive, error))
        return false;
    notice("wrote %s; its manifest.json lists what it holds and what could not be had", options->path);
    return true;
}

static int run(int argc, char **argv, GError **error)
{
    g_auto(BundleOptions) options = {.frequency_hz = DEFAULT_FREQUENCY_HZ};
    const GOptionEntry entries[] = {
        {"event", 'e', 0, G_OPTION_ARG_FILENAME_ARRAY, &options.event_lists, "The events to record (cpu)",
         "EVENT,..."},
        {"frequency", 'F', 0, G_OPTION_ARG_INT, &options.frequency_hz, "Samples a second on each CPU (99)",
         "HZ"},
        {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &options.duration, "Stop after this long", "DURATION"},
        {"core", 0, 0, G_OPTION_ARG_NONE, &options.core,
         "Add a core dump: it pauses the process and holds its secrets", NULL},
        {"add", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options.added,
         "Add a file, such as a verbosegc log, as it is at the end (may repeat)", "FILE"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &options.path, "The archive (diag_hearth_HOST_DATE.tar.gz)",
         "FILE"},
        G_OPTION_ENTRY_NULL,
    };
    AUTO(target) target = target_create();
    g_autoptr(GOptionContext) context = command_options(&bundle_command, entries);
    g_option_context_add_group(context, target_options(target));
    g_auto(GStrv) launch = NULL;
    if (!command_parse(context, argc, argv, NULL, &launch, error) ||
        !target_resolve(target, launch, false, error) ||
        !check_options(&options, target_for_capture(target)->scope, error) || !capture_check_machine(error))
        return 1;
    if (options.core)
        notice("warning: at the end, --core pauses each process for as long as writing its memory takes, and "
               "the dump holds every secret in it: passwords, keys, customers' data and the environment");
    make_bundle(&options, target, error);
    return target_finish(target);
}

const struct command bundle_command = {
    .name = "bundle",
    .summary = "Record, and pack graphs, thread dumps and system facts into one archive",
    .usage = "TARGET [OPTION]...",
    .examples =
        "Each JVM that can be asked safely is asked for a thread dump. 'hearth report' opens the archive.\n"
        "\n"
        "Examples:\n"
        "  sudo hearth bundle -p 1234 -d 60s\n"
        "  sudo hearth bundle -a -e cpu,offcpu -d 30s --add /var/log/app/verbosegc.log\n"
        "  sudo hearth bundle -p 1234 -d 10s --core -o case-42.tar.gz\n",
    .run = run,
};
