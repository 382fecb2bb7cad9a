/* One recording of a target, from its start to its profile, with a progress line on a terminal. */
#pragma once

#include "cli/target/target.h"

/* For a caller that gathers more than the profile. */
struct recording_observer {
    void (*tick)(void *data);    /* at the start, while a command is still held, and after each window */
    void (*stopped)(void *data); /* at the end, before hearth ends any command */
    void *data;
};

/* `observer` may be NULL. `options` lacks only its target, which has been resolved. A duration of 0 is no
 * limit. The capture is handed back so that the caller can write its output before the slow business of
 * unloading. */
struct profile *recording_run(struct target *target, struct capture_options options, int64_t duration_ns,
                              const struct recording_observer *observer, struct capture **capture,
                              GError **error);

/* The steps of recording_run, for a caller that waits in a way of its own. The target has been prepared. */
bool recording_start(struct target *target, struct capture_options options, struct capture **capture,
                     GError **error);
/* When the window that is open at that time should end; both count from the start. */
int64_t recording_window_end_ns(int64_t elapsed_ns);
/* After capture_stop. */
struct profile *recording_take(struct target *target, struct capture *capture, GError **error);
