/* Java's locks: their names, and who has the one that a sleeping thread waits for. See runtime/locks.h. */
#pragma once

#include "runtime/hotspot/jvm.h"
#include "runtime/runtime.h"

bool jvm_find_lock(struct jvm *jvm, struct lock_sleeper *sleeper);
/* `jvm` may be NULL. */
char *jvm_name_lock(struct jvm *jvm, const struct lock_sighting *lock);
bool jvm_denies_lock(const struct lock_sighting *lock, const struct profile *dictionary,
                     const frame_id *frames, size_t count);
