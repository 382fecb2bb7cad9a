/* hearth doctor: what can be recorded here, and what to change. */
#include <stdio.h>

#include "cli/command.h"
#include "support/doctor.h"

extern const struct command doctor_command;

static int run(int argc, char **argv, GError **error)
{
    g_autofree char *process = NULL;
    const GOptionEntry entries[] = {
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME, &process,
         "Also say how this process will be unwound and named", "PID"},
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) context = command_options(&doctor_command, entries);
    guint64 pid = 0;
    if (!command_parse(context, argc, argv, NULL, NULL, error))
        return 1;
    if (process && !g_ascii_string_to_unsigned(process, 10, 1, G_MAXINT32, &pid, NULL))
        return fail_usage(error, "'%s' is not a PID", process);

    g_autoptr(GString) of_machine = g_string_new(NULL), of_process = g_string_new(NULL);
    if (pid && !doctor_examine_process(of_process, (pid_t)pid, error))
        return 1;
    bool can_record = doctor_examine_machine(of_machine, error);
    printf("%s%s", of_machine->str, of_process->str);
    fflush(stdout);
    return !can_record;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Say what can be recorded here, why not the rest, and what to change",
    .usage = "[-p PID]",
    .examples = "The exit status is 1 if nothing can be recorded.\n"
                "\n"
                "Examples:\n"
                "  sudo hearth doctor\n"
                "  sudo hearth doctor -p 1234\n",
    .run = run,
};
