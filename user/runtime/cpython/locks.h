/* Python's locks: their names, and who has the one that a sleeping thread waits for. See runtime/locks.h. */
#pragma once

#include "runtime/runtime.h"

bool cpython_read_lock(const struct interpreting_process *process, struct lock_sleeper *sleeper);
char *cpython_name_lock(struct attachment *attachment, const struct lock_sighting *lock);
bool cpython_denies_lock(const struct lock_sighting *lock, const struct profile *dictionary,
                         const frame_id *frames, size_t count);
