#include "base/thread.h"

#include <signal.h>

GThread *thread_try_without_signals(const char *name, GThreadFunc run, void *data, GError **error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    GThread *thread = g_thread_try_new(name, run, data, error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return thread;
}

GThread *thread_start_without_signals(const char *name, GThreadFunc run, void *data)
{
    GError *error = NULL;
    GThread *thread = thread_try_without_signals(name, run, data, &error);
    if (!thread)
        g_error("cannot start %s: %s", name, error->message);
    return thread;
}
