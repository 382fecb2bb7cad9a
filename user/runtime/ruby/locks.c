#include "runtime/ruby/locks.h"

#include "bpf/runtime/ruby/locks.h"
#include "runtime/live_walk.h"

static bool sight_lock(struct walk *walk, struct lock_sleeper *sleeper G_GNUC_UNUSED)
{
    return ruby_sight_lock(walk);
}

bool ruby_read_lock(const struct interpreting_process *process, struct lock_sleeper *sleeper)
{
    return live_walk_interpreter(process, sleeper, sight_lock);
}

char *ruby_name_lock(struct attachment *attachment G_GNUC_UNUSED, const struct lock_sighting *lock)
{
    return lock->variety == VARIETY_GVL ? g_strdup("[GVL]") : NULL;
}
