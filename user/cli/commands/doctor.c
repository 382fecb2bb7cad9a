/* hearth doctor: what can be recorded here, and what to change. */
#include <stdio.h>

#include "cli/command.h"
#include "process/members.h"
#include "support/doctor.h"

extern const struct command doctor_command;

static bool examine_family(GString *out, pid_t pid, bool with_children, GError **error)
{
    if (!doctor_examine_process(out, pid, error))
        return false;
    g_autoptr(GArray) children = members_descendants(&pid, 1);
    if (children->len && !with_children)
        finding_add(out, VERDICT_HINT, "children", "%u running already, which -p leaves out; add --children",
                    children->len);
    for (guint i = 0; with_children && i < children->len; i++) {
        pid_t child = g_array_index(children, pid_t, i);
        g_autoptr(GError) cause = NULL;
        if (!doctor_examine_process(out, child, &cause) && process_is_alive(child))
            finding_add(out, VERDICT_NO, "child", "%s", cause->message);
    }
    return true;
}

static int run(int argc, char **argv, GError **error)
{
    g_autofree char *process = NULL;
    gboolean children = FALSE;
    const GOptionEntry entries[] = {
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME, &process,
         "Also say how this process will be unwound and named", "PID"},
        {"children", 0, 0, G_OPTION_ARG_NONE, &children, "And each of its descendants", NULL},
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) context = command_options(&doctor_command, entries);
    guint64 pid = 0;
    if (!command_parse(context, argc, argv, NULL, NULL, error))
        return 1;
    if (process && !g_ascii_string_to_unsigned(process, 10, 1, G_MAXINT32, &pid, NULL))
        return fail_usage(error, "'%s' is not a PID", process);
    if (children && !process)
        return fail_usage(error, "--children needs -p PID");

    g_autoptr(GString) of_machine = g_string_new(NULL), of_process = g_string_new(NULL);
    if (pid && !examine_family(of_process, (pid_t)pid, children, error))
        return 1;
    doctor_examine_machine(of_machine);
    bool can_record = doctor_try_recording(of_machine, error);
    printf("%s%s", of_machine->str, of_process->str);
    fflush(stdout);
    return !can_record;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Say what can be recorded here, why not the rest, and what to change",
    .usage = "[-p PID [--children]]",
    .examples = "The exit status is 1 if nothing can be recorded.\n"
                "\n"
                "Examples:\n"
                "  sudo hearth doctor\n"
                "  sudo hearth doctor -p 1234\n",
    .run = run,
};
