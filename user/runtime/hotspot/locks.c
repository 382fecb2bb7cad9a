#include "runtime/hotspot/locks.h"

#include "bpf/runtime/hotspot/locks.h"
#include "runtime/hotspot/frames.h"
#include "runtime/live_walk.h"

enum {
    /* The owner locked the object before it had a monitor, and has not noticed yet. */
    OWNER_ANONYMOUS = 1,
    OWNER_IS_FREEING = 2,
};

static struct owner_clue read_monitors_clue(const struct vm *vm, struct walk *walk, uint64_t monitor)
{
    const struct vm_schema *s = &vm->schema;
    struct owner_clue clue = {0};
    uint64_t owner = vm_pointer(vm, monitor + s->monitor.owner);
    if (owner > OWNER_IS_FREEING)
        *(vm_has(s->thread.owner_id) ? &clue.owner_id : &clue.address) = owner;
    if (owner != OWNER_ANONYMOUS)
        return clue;
    clue.address = vm_has(s->monitor.stack_locker) ? vm_pointer(vm, monitor + s->monitor.stack_locker) : 0;
    if (!clue.address && vm_has(s->thread.lock_stack))
        clue.locked_object = object_of_monitor(walk, monitor);
    return clue;
}

/* 0 if the lock is free or does not say, or if a virtual thread has it that is on no carrier. */
static pid_t find_owner(struct jvm *jvm, struct walk *walk)
{
    const struct lock_sighting *lock = &walk->query.lock;
    struct owner_clue clue = is_monitor(lock->variety)
                                 ? read_monitors_clue(jvm_vm(jvm), walk, lock->address)
                                 : (struct owner_clue){.address = jvm_exclusive_owner(walk)};
    return owners_find(jvm_owners(jvm), &clue);
}

bool jvm_find_lock(struct jvm *jvm, struct lock_sleeper *sleeper)
{
    uint64_t thread = jvm_find_java_thread(jvm, sleeper->tid);
    if (!thread || !jvm_bind(jvm))
        return false;
    struct code_layout layout = jvm_code_layout(jvm);
    struct live_process process = {jvm_vm(jvm)->memory, &layout};
    g_autofree struct walk *walk = live_walk_create(&process, &sleeper->query.futex);
    if (!hotspot_begin_locks(walk) || !hotspot_sight_lock(walk, thread))
        return false;
    sleeper->query = walk->query;
    sleeper->owner_tid = sighting_of(&walk->query).kind ? find_owner(jvm, walk) : 0;
    return true;
}

static char *name_monitor(struct jvm *jvm, const struct lock_sighting *lock)
{
    g_autofree char *name =
        jvm && lock->name && jvm_bind(jvm) ? jvm_class_name(jvm_vm(jvm), lock->name) : NULL;
    if (!name)
        return g_strdup("[monitor]");
    return g_strdup_printf("[monitor of %s%s]", name, lock->variety == VARIETY_CLASS_MONITOR ? ".class" : "");
}

char *jvm_name_lock(struct jvm *jvm, const struct lock_sighting *lock)
{
    switch (lock->variety) {
    case VARIETY_MONITOR:
    case VARIETY_CLASS_MONITOR:
        return name_monitor(jvm, lock);
    case VARIETY_REENTRANT_LOCK:
        return g_strdup("[ReentrantLock]");
    case VARIETY_READ_WRITE_LOCK:
        return g_strdup("[ReentrantReadWriteLock]");
    case VARIETY_STAMPED_LOCK:
        return g_strdup("[StampedLock]");
    default:
        return NULL;
    }
}

static bool is_c_library(const char *path)
{
    return strstr(path, "/libc.so") || strstr(path, "/libc-") || strstr(path, "/libpthread") ||
           strstr(path, "/ld-musl");
}

/* A native lock that the JVM itself has asked the C library for. */
bool jvm_denies_lock(const struct lock_sighting *lock, const struct profile *dictionary,
                     const frame_id *frames, size_t count)
{
    for (size_t i = count; lock->kind != LOCK_OF_RUNTIME && i-- > 0;) {
        const struct frame *frame = profile_frame(dictionary, frames[i]);
        const char *path = profile_string(dictionary, frame->module);
        if (frame->kind != FRAME_KERNEL && frame->kind != FRAME_MARKER && !is_c_library(path))
            return jvm_library_at(path) == JVM_LIBRARY_LIBJVM;
    }
    return false;
}
