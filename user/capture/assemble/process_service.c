#include "capture/assemble/process_service.h"

#include <unistd.h>

#include "include/capture_types.h"
#include "process/procfs.h"
#include "process/service.h"

/* A process can also lose its arguments for good. */
#define MOST_ATTEMPTS 64
/* An exec lays the environment out just after the arguments, and a program may have none. */
#define ATTEMPTS_WITHOUT_ENVIRONMENT 2

struct kept_service {
    char *service; /* NULL until it is first asked for */
    char *declared;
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

static struct kept_service *keep(struct process *process)
{
    if (!process->data)
        process->data =
            g_memdup2(&(struct kept_service){.attempts_left = MOST_ATTEMPTS}, sizeof(struct kept_service));
    return process->data;
}

static void read_names(struct kept_service *kept, pid_t pid)
{
    g_auto(GStrv) arguments = procfs_read_cmdline(pid, NULL);
    bool has_arguments = arguments && arguments[0], has_environment = true;
    if (has_arguments) {
        g_free(kept->service);
        kept->service = service_name(arguments, kept->name);
    }
    if (has_arguments && !kept->declared)
        kept->declared = service_declared_name(pid, &has_environment);
    unsigned most = awaits_arguments(pid, arguments) ? MOST_ATTEMPTS
                    : has_environment                ? 0
                                                     : ATTEMPTS_WITHOUT_ENVIRONMENT;
    kept->attempts_left = MIN(kept->attempts_left - 1, most);
}

struct service process_service(struct process *process, const char *name)
{
    struct kept_service *kept = keep(process);
    if (!kept->service) {
        kept->service = service_name(NULL, name);
        g_strlcpy(kept->name, name, sizeof(kept->name));
    }
    if (kept->attempts_left && process->pid && process_still_runs(process))
        read_names(kept, process->pid);
    return (struct service){kept->declared, kept->service};
}

void process_service_retry(struct process *process)
{
    const struct kept_service *kept = process->data;
    if (kept && kept->service)
        process_service(process, kept->name);
}

void process_service_inherit(struct process *child, const struct process *parent)
{
    const struct kept_service *kept = parent ? parent->data : NULL;
    if (kept && kept->declared && !child->data)
        keep(child)->declared = g_strdup(kept->declared);
}

void process_service_forget(struct process *process)
{
    g_autofree struct kept_service *kept = g_steal_pointer(&process->data);
    if (!kept)
        return;
    g_free(kept->service);
    g_free(kept->declared);
}
