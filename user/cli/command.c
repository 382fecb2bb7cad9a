#include "cli/command.h"

#include <stdio.h>
#include <string.h>

#include "base/units.h"
#include "profile/model/event.h"

#define HELP_COLUMNS 78

static void append_wrapped(GString *text, const char *item)
{
    size_t column = (size_t)(text->str + text->len - strrchr(text->str, '\n'));
    g_string_append(text, column + strlen(item) < HELP_COLUMNS ? " " : "\n  ");
    g_string_append(text, item);
}

/* The shells' completions are made from this list. */
static void append_events(GString *text, enum event_list list)
{
    size_t count;
    const struct event_kind *kinds = event_kinds(&count);
    g_string_append(text, "Events:\n ");
    for (const struct event_kind *kind = kinds; kind < kinds + count; kind++) {
        if (kind->origin != EVENT_RECORDED && kind->origin != EVENT_COMBINED)
            continue;
        bool is_marked = list == EVENTS_LISTED_WITH_DEFAULTS && kind->traits & EVENT_IN_AGENT;
        g_autofree char *parts = g_strjoinv(" ", (char **)kind->parts);
        g_autofree char *made_of = *parts ? g_strdup_printf(" (%s)", parts) : g_strdup("");
        g_autofree char *item = g_strconcat(kind->event.name, is_marked ? "*" : "", made_of, ",", NULL);
        append_wrapped(text, item);
    }
    append_wrapped(text, "all (every one on offer),");
    append_wrapped(text, "tracepoint:CATEGORY:NAME,");
    append_wrapped(text, "uprobe:FILE:SYMBOL\n\n");
}

GOptionContext *command_options(const struct command *command, const GOptionEntry *entries)
{
    GOptionContext *context = g_option_context_new(command->usage);
    /* GLib's own --help leaves out the groups of options. */
    g_option_context_set_help_enabled(context, FALSE);
    g_option_context_set_summary(context, command->summary);
    g_autoptr(GString) closing = g_string_new(NULL);
    if (command->event_list != EVENTS_NOT_LISTED)
        append_events(closing, command->event_list);
    g_option_context_set_description(context, g_string_append(closing, command->examples)->str);
    g_option_context_add_main_entries(context, entries, NULL);
    return context;
}

/* GLib lists a command's own options last, below the many that it shares with other commands. */
static void put_own_options_first(GString *help)
{
    static const char heading[] = "Application Options:\n";
    const char *shared = strstr(help->str, "Output Options:\n"), *own = strstr(help->str, heading);
    const char *end = own ? strstr(own, "\n\n") : NULL;
    if (!end)
        return;
    end += strlen("\n\n");
    const char *lines = own + strlen(heading);
    g_autofree char *section = g_strdup_printf("Options:\n%.*s", (int)(end - lines), lines);
    gssize place = (shared ? shared : own) - help->str;
    g_string_insert(g_string_erase(help, own - help->str, end - own), place, section);
}

G_GNUC_NORETURN static void print_help_and_exit(GOptionContext *context, const char *command)
{
    g_autofree char *text = g_option_context_get_help(context, FALSE, NULL);
    /* Its usage line has no place for the command before the options. */
    const char *usage = strchr(text, ']');
    g_autoptr(GString) help = g_string_new(usage ? usage + 1 : text);
    put_own_options_first(help);
    printf("Usage:\n  hearth %s%s", command, help->str);
    exit(fflush(stdout) == 0 ? 0 : HEARTH_ERROR_FAILED);
}

/* Whether some word is neither an option nor, for all one can tell, an option's value. */
static bool has_stray_word(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (argv[i][0] != '-' && argv[i - 1][0] != '-')
            return true;
    }
    return false;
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
    if (!g_option_context_parse_strv(context, &left, &cause)) {
        /* GLib's own sentences begin with a capital. */
        if (cause->domain == G_OPTION_ERROR)
            cause->message[0] = g_ascii_tolower(cause->message[0]);
        if (launch && dashes == argc && has_stray_word(argc, argv) &&
            g_error_matches(cause, G_OPTION_ERROR, G_OPTION_ERROR_UNKNOWN_OPTION))
            return fail_usage(error, "%s; put -- before a command to launch", cause->message);
        return fail_usage(error, "%s; see 'hearth %s --help'", cause->message, argv[0]);
    }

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
        return launch
                   ? fail_usage(error, "unexpected argument '%s'; put -- before a command to launch",
                                found[0])
                   : fail_usage(error, "unexpected argument '%s'; see 'hearth %s --help'", found[0], argv[0]);
    return true;
}

bool command_parse_duration(const char *text, int64_t *duration_ns, GError **error)
{
    return !text || (parse_duration(text, duration_ns, error) &&
                     (*duration_ns > 0 || fail_usage(error, "the duration must be more than 0")));
}
