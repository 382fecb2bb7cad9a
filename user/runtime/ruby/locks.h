/* Ruby's GVL. See runtime/locks.h. */
#pragma once

#include "runtime/runtime.h"

bool ruby_read_lock(const struct interpreting_process *process, struct lock_sleeper *sleeper);
char *ruby_name_lock(struct attachment *attachment, const struct lock_sighting *lock);
