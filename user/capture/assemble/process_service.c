#include "capture/assemble/process_service.h"

#include <unistd.h>

#include "include/capture_types.h"
#include "process/container.h"
#include "process/procfs.h"

/* A process can also lose its arguments for good. */
#define MOST_ATTEMPTS 64

struct kept_service {
    char *service;
    unsigned attempts_left;
    char name[TASK_NAME_BYTES + 1];
};

/* The kernel reports an exec before it has laid out the arguments. Kernel threads and zombies have no
 * arguments either, but nor have they a program. */
static bool awaits_arguments(pid_t pid, char *const *arguments)
{
    g_autofree char *program = g_strdup_printf("/proc/%d/exe", pid);
    char first;
    return arguments && !arguments[0] && readlink(program, &first, 1) > 0;
}

const char *process_service(struct process *process, const char *name)
{
    struct kept_service *kept = process->data;
    if (!kept) {
        process->data = kept = g_new(struct kept_service, 1);
        *kept = (struct kept_service){.service = service_name(NULL, name), .attempts_left = MOST_ATTEMPTS};
        g_strlcpy(kept->name, name, sizeof(kept->name));
    }
    if (kept->attempts_left && process->pid && process_still_runs(process)) {
        g_auto(GStrv) arguments = procfs_read_cmdline(process->pid, NULL);
        kept->attempts_left = awaits_arguments(process->pid, arguments) ? kept->attempts_left - 1 : 0;
        g_free(kept->service);
        kept->service = service_name(arguments, name);
    }
    return kept->service;
}

void process_service_retry(struct process *process)
{
    const struct kept_service *kept = process->data;
    if (kept)
        process_service(process, kept->name);
}

void process_service_forget(struct process *process)
{
    g_autofree struct kept_service *kept = g_steal_pointer(&process->data);
    if (kept)
        g_free(kept->service);
}
