#include "runtime/hotspot/locks.h"

#include "bpf/runtime/hotspot/locks.h"
#include "runtime/hotspot/frames.h"
#include "runtime/live_walk.h"

enum {
    /* The owner locked the object before it had a monitor, and has not noticed yet. */
    OWNER_ANONYMOUS = 1,
    OWNER_IS_FREEING = 2,
    MOST_LOCKED_OBJECTS = 8,
};

/* What a lock says of its owner. One of the clues is set. */
struct owner_search {
    const struct vm *vm;
    uint64_t address; /* of the JavaThread, or in its stack */
    uint64_t owner_id;
    uint64_t locked_object;
    pid_t tid;
};

/* Each thread has a short list of the objects that it has locked without a monitor. */
static bool has_locked(const struct vm *vm, uint64_t thread, uint64_t object)
{
    const struct vm_schema *s = &vm->schema;
    uint64_t list = thread + s->thread.lock_stack, slot = list + s->lock_stack.objects;
    uint64_t end = thread + (uint32_t)vm_int(vm, list + s->lock_stack.top);
    for (int i = 0; i < MOST_LOCKED_OBJECTS && slot < end; i++, slot += 8) {
        if (vm_pointer(vm, slot) == object)
            return true;
    }
    return false;
}

static bool is_owner(const struct owner_search *search, uint64_t thread)
{
    const struct vm *vm = search->vm;
    const struct vm_schema *s = &vm->schema;
    if (search->locked_object)
        return has_locked(vm, thread, search->locked_object);
    if (search->owner_id)
        return vm_pointer(vm, thread + s->thread.owner_id) == search->owner_id;
    return thread == search->address || vm_pointer(vm, thread + s->thread.stack_base) - search->address <
                                            vm_pointer(vm, thread + s->thread.stack_size);
}

static void try_as_owner(pid_t tid, uint64_t thread, void *data)
{
    struct owner_search *search = data;
    if (!search->tid && is_owner(search, thread))
        search->tid = tid;
}

static void read_monitors_clue(struct walk *walk, uint64_t monitor, struct owner_search *search)
{
    const struct vm *vm = search->vm;
    const struct vm_schema *s = &vm->schema;
    uint64_t owner = vm_pointer(vm, monitor + s->monitor.owner);
    if (owner > OWNER_IS_FREEING)
        *(vm_has(s->thread.owner_id) ? &search->owner_id : &search->address) = owner;
    if (owner != OWNER_ANONYMOUS)
        return;
    search->address = vm_has(s->monitor.stack_locker) ? vm_pointer(vm, monitor + s->monitor.stack_locker) : 0;
    if (!search->address && vm_has(s->thread.lock_stack))
        search->locked_object = object_of_monitor(walk, monitor);
}

/* 0 if the lock is free or does not say, or if a virtual thread has it that is on no carrier. */
static pid_t find_owner(const struct vm *live, struct walk *walk)
{
    AUTO(process_memory) view = process_memory_view(live->memory);
    struct vm vm = *live;
    vm.memory = view;
    struct owner_search search = {.vm = &vm};
    if (is_monitor(walk->query.lock.variety))
        read_monitors_clue(walk, walk->query.lock.address, &search);
    else
        search.address = jvm_exclusive_owner(walk);
    if (search.address || search.owner_id || search.locked_object)
        threads_for_each(&vm, try_as_owner, &search);
    return search.tid;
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
    sleeper->owner_tid = sighting_of(&walk->query).kind ? find_owner(jvm_vm(jvm), walk) : 0;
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
