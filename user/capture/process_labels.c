#include "capture/process_labels.h"

#include <unistd.h>

#include "include/capture_types.h"
#include "process/procfs.h"

/* A process can also lose its arguments for good. */
#define MOST_ATTEMPTS 64

struct kept_labels {
    char **pairs;
    unsigned attempts_left;
    char name[TASK_NAME_BYTES + 1];
};

/* The kernel reports an exec before it has laid out the arguments. Kernel threads and zombies have no
 * arguments either, but nor have they a program. */
static bool awaits_arguments(pid_t pid)
{
    g_autofree char *program = g_strdup_printf("/proc/%d/exe", pid);
    g_auto(GStrv) arguments = procfs_read_cmdline(pid, NULL);
    char first;
    return arguments && !arguments[0] && readlink(program, &first, 1) > 0;
}

char *const *process_labels(const struct capture_options *options, const struct process_table *table,
                            struct process *process, const char *name)
{
    struct kept_labels *kept = process->data;
    if (!options->label_process || (kept && !kept->attempts_left))
        return kept ? kept->pairs : NULL;
    bool alive = process->pid && process_still_runs(process);
    if (kept && !alive)
        return kept->pairs;
    if (!kept) {
        process->data = kept = g_new0(struct kept_labels, 1);
        kept->attempts_left = MOST_ATTEMPTS;
        g_strlcpy(kept->name, name, sizeof(kept->name));
    }
    kept->attempts_left = alive && awaits_arguments(process->pid) ? kept->attempts_left - 1 : 0;
    pid_t pid = alive ? process->pid : process_table_living_ancestor(table, process);
    g_strfreev(kept->pairs);
    kept->pairs = options->label_process(pid, alive, name, options->label_data);
    return kept->pairs;
}

void process_labels_retry(const struct capture_options *options, const struct process_table *table,
                          struct process *process)
{
    const struct kept_labels *kept = process->data;
    if (kept)
        process_labels(options, table, process, kept->name);
}

void process_labels_forget(struct process *process)
{
    g_autofree struct kept_labels *kept = g_steal_pointer(&process->data);
    if (kept)
        g_strfreev(kept->pairs);
}
