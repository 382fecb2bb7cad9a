#include "capture/process_labels.h"

char *const *process_labels(const struct capture_options *options, const struct process_table *table,
                            struct process *process, const char *name)
{
    if (process->data || !options->label_process)
        return process->data;
    bool alive = process->pid && process_still_runs(process);
    pid_t pid = alive ? process->pid : process_table_living_ancestor(table, process);
    process->data = options->label_process(pid, alive, name, options->label_data);
    if (!process->data)
        process->data = g_new0(char *, 1);
    return process->data;
}

void process_labels_forget(struct process *process)
{
    g_strfreev(g_steal_pointer(&process->data));
}
