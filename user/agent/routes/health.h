/* Whether windows are being made and stored. Safe from any thread. Its lock is its own and is never held
 * across a wait, so it answers whatever else hangs. Times are on the monotonic clock. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct health;

struct health *health_create(int64_t interval_ns);
void health_destroy(struct health *health);

/* Nothing is expected before this, and recording may take ten minutes to begin after it. */
void health_note_loading(struct health *health, int64_t now_ns);
/* When recording begins, and at the end of each window. */
void health_note_window(struct health *health, int64_t now_ns);
/* Around each round of work on the store. */
void health_note_store_busy(struct health *health, int64_t now_ns);
void health_note_store_idle(struct health *health);
/* `failure` is NULL when the window was stored. */
void health_note_write(struct health *health, const GError *failure);

struct health_report {
    char *fault; /* for g_free; NULL when all is well */
    bool calls_for_restart;
};
struct health_report health_check(struct health *health, int64_t now_ns);
