#include "runtime/cpython/locks.h"

#include "bpf/runtime/cpython/locks.h"
#include "runtime/live_walk.h"

enum {
    RLOCK_OWNER_AFTER_HEAD = 8,
    MOST_THREADS = 1 << 16,
};

/* The state of the thread with that pthread_t, in the main interpreter; or 0. */
static uint64_t find_thread_state(struct walk *walk, uint64_t thread_id)
{
    const struct cpython_layout *layout = cpython_layout(walk);
    uint64_t thread = heap_word(walk, main_interpreter(walk) + layout->interpreter.threads_head);
    for (int i = 0; thread && i < MOST_THREADS; i++, thread = heap_word(walk, thread + THREAD_NEXT)) {
        if (heap_word(walk, thread + layout->thread.thread_id) == thread_id)
            return thread;
    }
    return 0;
}

/* A plain Lock has no owner, and before 3.11 nothing says what the kernel calls a thread. */
static pid_t find_owner(struct walk *walk)
{
    const struct cpython_layout *layout = cpython_layout(walk);
    const struct lock_sighting *lock = &walk->query.lock;
    uint64_t thread = 0;
    if (!layout->thread.native_thread_id)
        return 0;
    if (lock->variety == VARIETY_GIL && heap_int(walk, lock->address + layout->gil.locked) == 1)
        thread = heap_word(walk, lock->address + layout->gil.last_holder);
    else if (lock->variety == VARIETY_PYTHON_RLOCK)
        thread = find_thread_state(
            walk, heap_word(walk, lock->address + layout->object_bytes + RLOCK_OWNER_AFTER_HEAD));
    return thread ? (pid_t)heap_int(walk, thread + layout->thread.native_thread_id) : 0;
}

static bool sight_lock(struct walk *walk, struct lock_sleeper *sleeper)
{
    if (!cpython_sight_lock(walk))
        return false;
    sleeper->owner_tid = find_owner(walk);
    return true;
}

bool cpython_read_lock(const struct interpreting_process *process, struct lock_sleeper *sleeper)
{
    return live_walk_interpreter(process, sleeper, sight_lock);
}

char *cpython_name_lock(struct attachment *attachment G_GNUC_UNUSED, const struct lock_sighting *lock)
{
    switch (lock->variety) {
    case VARIETY_GIL:
        return g_strdup("[GIL]");
    case VARIETY_PYTHON_LOCK:
        return g_strdup("[threading.Lock]");
    case VARIETY_PYTHON_RLOCK:
        return g_strdup("[threading.RLock]");
    default:
        return NULL;
    }
}

/* Where threading.py waits by taking a Lock that another thread will release as a signal. All of its and
 * queue.py's other waits come to these. From 3.11 a name has its class. */
static bool waits_for_signal(const char *function)
{
    static const char *const names[] = {"py::wait",
                                        "py::Condition.wait",
                                        "py::_wait_for_tstate_lock",
                                        "py::Thread._wait_for_tstate_lock",
                                        "py::_shutdown",
                                        NULL};
    return g_strv_contains(names, function);
}

bool cpython_denies_lock(const struct lock_sighting *lock, const struct profile *dictionary,
                         const frame_id *frames, size_t count)
{
    if (lock->kind != LOCK_OF_RUNTIME || lock->variety != VARIETY_PYTHON_LOCK)
        return false;
    for (size_t i = count; i-- > 0;) {
        const struct frame *frame = profile_frame(dictionary, frames[i]);
        if (frame->runtime == RUNTIME_PYTHON)
            return g_str_has_suffix(profile_string(dictionary, frame->file), "threading.py") &&
                   waits_for_signal(profile_string(dictionary, frame->name));
    }
    /* With no frames to tell by, a condition is the likelier. */
    return true;
}
