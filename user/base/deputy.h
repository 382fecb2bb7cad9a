/* A companion that makes system calls in a thread's place, so that the thread can stop waiting for one. */
#pragma once

#include <stdint.h>

#include "base/companion.h"

#define DEPUTY_NAME "hearth-deputy"
#define DEPUTY_BUFFER_BYTES ((size_t)128 << 10)

struct system_call {
    long number;
    long arguments[5];
};

struct deputy;

/* NULL if no process can be made. */
struct deputy *deputy_create(void);
/* Waits for a call that ignores SIGKILL. */
void deputy_destroy(struct deputy *deputy);

/* A call may outlast its caller, so it may point only into this. */
void *deputy_buffer(struct deputy *deputy);

/* False if the call is still under way after sleeping for that long. What it has slept is taken off
 * `*patience_ns`, in steps that a sound disk does not reach. Waiting for a CPU does not count. */
bool deputy_call(struct deputy *deputy, const struct system_call *call, int64_t *patience_ns);
/* Whether the last call has returned, or the deputy has been killed. */
bool deputy_is_done(const struct deputy *deputy);
/* Of the last call: a negative errno for a failure. */
long deputy_result(const struct deputy *deputy);

struct companion *deputy_companion(const struct deputy *deputy);
