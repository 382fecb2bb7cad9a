#include "import/collapse/collapse.h"
#include "base/atomic_file.h"
#include "cli/command.h"

extern const struct command collapse_command;

static bool collapse_files(char **paths, const struct collapse_options *options, GError **error)
{
    AUTO(collapse) collapse = collapse_create(options);
    for (; *paths; paths++) {
        AUTO(source) source = source_open(*paths, error);
        if (!source || !collapse_read(collapse, source, error))
            return false;
    }
    AUTO(atomic_file) output = atomic_file_create("-", 0666, error);
    if (!output)
        return false;
    collapse_write(collapse, atomic_file_stream(output));
    return atomic_file_commit(output, error);
}

static int run_collapse(int argc, char **argv, GError **error)
{
    gboolean all = FALSE, kernel = FALSE, jit = FALSE, pid = FALSE, tid = FALSE, addresses = FALSE;
    g_autofree char *event = NULL;
    const GOptionEntry entries[] = {
        {"all", 0, 0, G_OPTION_ARG_NONE, &all, "Both --kernel and --jit", NULL},
        {"kernel", 0, 0, G_OPTION_ARG_NONE, &kernel, "Mark kernel frames with _[k]", NULL},
        {"jit", 0, 0, G_OPTION_ARG_NONE, &jit, "Mark frames from a perf map with _[j]", NULL},
        {"pid", 0, 0, G_OPTION_ARG_NONE, &pid, "Add -PID to the command", NULL},
        {"tid", 0, 0, G_OPTION_ARG_NONE, &tid, "Add -PID/TID to the command", NULL},
        {"addrs", 0, 0, G_OPTION_ARG_NONE, &addresses, "Show the address of a frame without a name", NULL},
        {"event-filter", 0, 0, G_OPTION_ARG_FILENAME, &event, "Keep this event, not the first", "EVENT"},
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) context = command_options(&collapse_command, entries);
    g_auto(GStrv) files = NULL;
    if (!command_parse(context, argc, argv, &files, NULL, error))
        return 1;
    if (!files[0] && isatty(STDIN_FILENO))
        return fail_usage(error, "collapse needs a file, or perf script's text on standard input");
    struct collapse_options options = {
        .kernel = all || kernel,
        .jit = all || jit,
        .pid = pid,
        .tid = tid,
        .addresses = addresses,
        .event = event,
    };
    return !collapse_files(files[0] ? files : (char *[]){"-", NULL}, &options, error);
}

const struct command collapse_command = {
    .name = "collapse",
    .summary = "Fold perf script's text exactly as stackcollapse-perf.pl does",
    .usage = "[OPTION]... [FILE]...",
    .examples = "Examples:\n"
                "  perf script | hearth collapse --all > out.folded\n"
                "  hearth collapse --tid out.perf.gz\n",
    .run = run_collapse,
};
