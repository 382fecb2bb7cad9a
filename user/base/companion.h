/* A function that runs like a thread, with hearth's memory and descriptors, but as a process of its own.
 *
 * No process can end while one of its threads is in a wait that ignores SIGKILL, as most waits for a FUSE
 * server do. A companion in such a wait is left behind instead. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct companion;

/* `run` may be killed at any moment, so it must take no lock, not even malloc's. It has all signals blocked,
 * and is sent `death_signal` when hearth ends. NULL if no process can be made. */
struct companion *companion_start(const char *name, void (*run)(void *data), void *data, int death_signal);
/* Kills it, and waits until it has ended. Accepts NULL. */
void companion_destroy(struct companion *companion);

pid_t companion_pid(const struct companion *companion);
void companion_kill(struct companion *companion);
bool companion_has_ended(const struct companion *companion);
/* Whether it sleeps in the kernel, rather than runs, waits for a CPU or has been stopped. */
bool companion_is_asleep(const struct companion *companion);
