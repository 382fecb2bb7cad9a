#include "base/thread.h"

#include <signal.h>

GThread *thread_start_without_signals(const char *name, GThreadFunc run, void *data)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    GThread *thread = g_thread_new(name, run, data);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return thread;
}
