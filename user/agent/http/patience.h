/* Tells work that waits for another server when to give up: after a time, or once its client has left. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"

struct patience;

/* `client_fd` is negative if there is no client. */
struct patience *patience_start(int client_fd, int seconds, GError **error);
void patience_end(struct patience *patience);
DEFINE_AUTO(patience, patience_end)

const atomic_bool *patience_is_lost(const struct patience *patience);
