#include "base/closer.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

#include "base/cleanup.h"

#define DEATH_SIGNAL SIGUSR1

/* Pipes and sockets have the flag too, but no position. */
static bool may_not_answer(int fd)
{
    return fcntl(fd, F_GETFL) & O_NONBLOCK && lseek(fd, 0, SEEK_CUR) >= 0;
}

static void close_all_that_answer(void)
{
    /* So that there is a descriptor to list them with. */
    close(STDIN_FILENO);
    int list_fd = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct dirent64 entries[16];
    for (ssize_t size; (size = getdents64(list_fd, entries, sizeof(entries))) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)((const char *)entries + at);
            int fd = (int)strtol(entry->d_name, NULL, 10);
            if (entry->d_name[0] != '.' && fd != list_fd && !may_not_answer(fd))
                close(fd);
            at += entry->d_reclen;
        }
    }
}

static void outlive(void *parent_pid)
{
    /* A SIGKILL for hearth's process group must not reach it. */
    setpgid(0, 0);
    /* So that the port and the store are free before whoever killed hearth can start another. */
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    sigset_t death;
    sigemptyset(&death);
    sigaddset(&death, DEATH_SIGNAL);
    /* The signal comes whenever a thread that is its parent ends. */
    while (getppid() == GPOINTER_TO_INT(parent_pid))
        sigwaitinfo(&death, NULL);
    close_all_that_answer();
}

struct companion *closer_start(void)
{
    return companion_start(CLOSER_NAME, outlive, GINT_TO_POINTER(getpid()), DEATH_SIGNAL);
}
