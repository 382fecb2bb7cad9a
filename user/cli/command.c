#include "cli/command.h"

#include <string.h>

GOptionContext *command_options(const struct command *command, const GOptionEntry *entries)
{
    g_autofree char *usage = g_strconcat(command->name, " ", command->usage, NULL);
    GOptionContext *context = g_option_context_new(usage);
    g_option_context_set_summary(context, command->summary);
    g_option_context_set_description(context, command->examples);
    g_option_context_add_main_entries(context, entries, NULL);
    return context;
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
