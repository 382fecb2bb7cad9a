/* Threads that leave all signals to the one that started the program. */
#pragma once

#include <glib.h>

GThread *thread_try_without_signals(const char *name, GThreadFunc run, void *data, GError **error);
/* Aborts where that one fails, so it is only for hearth's start. */
GThread *thread_start_without_signals(const char *name, GThreadFunc run, void *data);
