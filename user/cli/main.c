/* Finds the command, runs it, and turns its error into a message and an exit status. */
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "base/notice.h"
#include "cli/command.h"

extern const struct command record_command, report_command, collapse_command, diff_command, explain_command,
    top_command, time_command, bundle_command, agent_command, query_command, serve_command,
    clickhouse_command, doctor_command;

static const struct command *const commands[] = {
    &record_command, &report_command,     &collapse_command, &diff_command,  &explain_command,
    &top_command,    &time_command,       &bundle_command,   &agent_command, &query_command,
    &serve_command,  &clickhouse_command, &doctor_command,
};

static void print_help(FILE *out)
{
    fputs("Usage: hearth COMMAND [OPTION]...\n\nAn eBPF profiler for Linux. Commands:\n", out);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        fprintf(out, "  %-11s %s\n", commands[i]->name, commands[i]->summary);
    }
    fputs("\nExamples:\n"
          "  sudo hearth explain -p 1234\n"
          "  sudo hearth record -o profile.svg -- java -jar app.jar\n"
          "  sudo hearth record -p 1234 -e wall -d 30s\n"
          "  hearth report recording.jfr -o profile.html\n\n"
          "'hearth COMMAND --help' describes a command, and 'hearth --version' prints the version.\n",
          out);
}

static const struct command *find_command(const char *name, GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0)
            return commands[i];
        g_string_append_printf(names, "%s%s", i ? ", " : "", commands[i]->name);
    }
    error_set(error, HEARTH_ERROR_USAGE, "'%s' is not a command; the commands are %s", name, names->str);
    return NULL;
}

static int run(int argc, char **argv, GError **error)
{
    if (strcmp(argv[0], "--version") == 0 || strcmp(argv[0], "-V") == 0) {
        puts("hearth " HEARTH_VERSION);
        return 0;
    }
    bool wants_help = g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, argv[0]);
    if (wants_help && argc == 1) {
        print_help(stdout);
        return 0;
    }
    const struct command *command = find_command(argv[wants_help ? 1 : 0], error);
    if (!command)
        return HEARTH_ERROR_USAGE;
    return wants_help ? command->run(2, (char *[]){argv[1], "--help", NULL}, error)
                      : command->run(argc, argv, error);
}

int main(int argc, char **argv)
{
    /* Only the character set follows the locale: numbers and sorting are the same everywhere. */
    setlocale(LC_CTYPE, "");
    g_set_prgname("hearth");
    if (argc < 2) {
        print_help(stderr);
        return HEARTH_ERROR_USAGE;
    }
    g_autoptr(GError) error = NULL;
    int status = run(argc - 1, argv + 1, &error);
    if (!error && (fflush(stdout) != 0 || ferror(stdout)))
        error_set_errno(&error, "cannot write to standard output");
    if (!error)
        return status;
    notice("%s", error->message);
    return g_error_matches(error, HEARTH_ERROR, HEARTH_ERROR_USAGE) ? HEARTH_ERROR_USAGE
                                                                    : HEARTH_ERROR_FAILED;
}
