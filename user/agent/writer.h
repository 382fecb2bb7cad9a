/* The thread that puts windows into the store, so that a slow or full disk never holds up recording. Windows
 * that cannot be written wait in bounded memory, and are tried again as each new one comes, or after ten
 * seconds. */
#pragma once

#include "agent/routes/health.h"
#include "agent/routes/metrics.h"
#include "base/memory_pool.h"
#include "store/store.h"

struct writer;

/* `kubernetes` may be NULL. */
struct writer *writer_start(struct store *store, struct kubernetes *kubernetes, struct metrics *metrics,
                            struct health *health, struct memory_pool *pool);

/* Takes the window over. Never waits. */
void writer_add(struct writer *writer, struct profile *window);

/* Writes what is left and frees the writer, which may be NULL. Fails if some of that could not be written. */
bool writer_stop(struct writer *writer, GError **error);
