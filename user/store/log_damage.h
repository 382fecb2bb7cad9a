/* Finds damage in the log that a killed writer has left. SQLite takes any bad frame for a write that was cut
 * short, and drops the rest of the log without a word. */
#pragma once

#include <stdbool.h>

/* Whether a transaction that was once durable can no longer be read from the log of the store in `directory`.
 * Damage to the very last one cannot be told from a cut. A writer may be at work meanwhile. */
bool log_is_damaged(const char *directory);
