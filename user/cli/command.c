#include "cli/command.h"

#include <stdio.h>
#include <string.h>

GOptionContext *command_options(const struct command *command, const GOptionEntry *entries)
{
    GOptionContext *context = g_option_context_new(command->usage);
    /* GLib's own --help leaves out the groups of options. */
    g_option_context_set_help_enabled(context, FALSE);
    g_option_context_set_summary(context, command->summary);
    g_option_context_set_description(context, command->examples);
    g_option_context_add_main_entries(context, entries, NULL);
    return context;
}

G_GNUC_NORETURN static void print_help_and_exit(GOptionContext *context, const char *command)
{
    g_autofree char *help = g_option_context_get_help(context, FALSE, NULL);
    /* Its usage line has no place for the command before the options. */
    const char *usage = strchr(help, ']');
    printf("Usage:\n  hearth %s%s", command, usage ? usage + 1 : help);
    exit(fflush(stdout) == 0 ? 0 : HEARTH_ERROR_FAILED);
}

bool command_parse(GOptionContext *context, int argc, char **argv, char ***operands, char ***launch,
                   GError **error)
{
    int dashes = 0;
    while (dashes < argc && strcmp(argv[dashes], "--") != 0)
        dashes++;
    g_auto(GStrv) left = g_new0(char *, dashes + 1);
    for (int i = 0; i < dashes; i++)
        left[i] = g_strdup(argv[i]);

    static const char *const help_options[] = {"--help", "-h", "--help-all"};
    for (size_t i = 0; i < G_N_ELEMENTS(help_options); i++) {
        if (g_strv_contains((const char *const *)left, help_options[i]))
            print_help_and_exit(context, argv[0]);
    }

    g_autoptr(GError) cause = NULL;
    if (!g_option_context_parse_strv(context, &left, &cause))
        return fail_usage(error, "%s; see 'hearth %s --help'", cause->message, argv[0]);

    g_autoptr(GStrvBuilder) others = g_strv_builder_new();
    g_strv_builder_addv(others, (const char **)left + 1);
    if (launch)
        *launch = dashes < argc ? g_strdupv(argv + dashes + 1) : NULL;
    else if (dashes < argc)
        g_strv_builder_addv(others, (const char **)argv + dashes + 1);
    g_auto(GStrv) found = g_strv_builder_end(others);
    if (operands)
        *operands = g_steal_pointer(&found);
    else if (found[0])
        return fail_usage(error, "unexpected argument '%s'%s", found[0],
                          launch ? "; put -- before a command to launch" : "");
    return true;
}
