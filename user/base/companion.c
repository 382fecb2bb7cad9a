#include "base/companion.h"

#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/thread.h"

#define STACK_BYTES ((size_t)64 << 10)

struct companion {
    void (*run)(void *data);
    void *data;
    int death_signal;
    pid_t parent_pid;
    pid_t pid;
    sem_t started;
    atomic_bool has_ended;
    GThread *host;
};

static int enter(void *data)
{
    const struct companion *companion = data;
    prctl(PR_SET_PDEATHSIG, companion->death_signal);
    if (getppid() == companion->parent_pid)
        companion->run(companion->data);
    return 0;
}

/* The companion has this thread's name and its thread-local variables, such as errno, so the thread does
 * nothing else. It leaves the reaping to companion_destroy, until which the PID can mean no other process. */
static void *host(void *data)
{
    struct companion *companion = data;
    g_autofree char *stack = g_malloc(STACK_BYTES);
    companion->pid = clone(enter, stack + STACK_BYTES, CLONE_VM | CLONE_FILES, companion);
    sem_post(&companion->started);
    siginfo_t ending;
    if (companion->pid > 0)
        TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)companion->pid, &ending, WEXITED | WNOWAIT | __WALL));
    companion->has_ended = true;
    return NULL;
}

struct companion *companion_start(const char *name, void (*run)(void *data), void *data, int death_signal)
{
    struct companion *companion = g_new(struct companion, 1);
    *companion = (struct companion){run, data, death_signal, .parent_pid = getpid()};
    sem_init(&companion->started, 0, 0);
    companion->host = thread_try_without_signals(name, host, companion, NULL);
    if (companion->host)
        TEMP_FAILURE_RETRY(sem_wait(&companion->started));
    if (companion->pid > 0)
        return companion;
    companion_destroy(companion);
    return NULL;
}

void companion_destroy(struct companion *companion)
{
    if (!companion)
        return;
    companion_kill(companion);
    if (companion->host)
        g_thread_join(companion->host);
    if (companion->pid > 0)
        waitpid(companion->pid, NULL, __WALL);
    sem_destroy(&companion->started);
    g_free(companion);
}

pid_t companion_pid(const struct companion *companion)
{
    return companion->pid;
}

void companion_kill(struct companion *companion)
{
    if (companion->pid > 0)
        kill(companion->pid, SIGKILL);
}

bool companion_has_ended(const struct companion *companion)
{
    return companion->has_ended;
}

bool companion_is_asleep(const struct companion *companion)
{
    char text[128] = "";
    g_snprintf(text, sizeof(text), "/proc/%d/stat", companion->pid);
    AUTO_FD fd = open(text, O_RDONLY | O_CLOEXEC);
    const char *name_end = fd >= 0 && read(fd, text, sizeof(text) - 2) > 0 ? strrchr(text, ')') : NULL;
    return !name_end || !(g_str_has_prefix(name_end, ") R") || g_str_has_prefix(name_end, ") T"));
}
