/* Threads that leave all signals to the one that started the program. */
#pragma once

#include <glib.h>

GThread *thread_start_without_signals(const char *name, GThreadFunc run, void *data);
