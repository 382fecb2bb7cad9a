#include "capture/assemble/lock_marker.h"

#include <string.h>

#include "runtime/locks.h"

/* With the functions that are inlined, a lock's own is within so many frames of the system call. */
#define MOST_FRAMES_IN_LOCK 8

/* The exported names survive stripping. Rust's are those of its standard library's slow paths. */
static const char *kind_in_function(const char *name)
{
    static const struct {
        const char *part, *kind;
    } functions[] = {
        {"pthread_mutex_lock", "mutex"},      {"pthread_mutex_timedlock", "mutex"},
        {"pthread_mutex_clocklock", "mutex"}, {"lll_lock_wait", "mutex"},
        {"::lock_contended", "mutex"},        {"pthread_rwlock_", "rwlock"},
        {"::read_contended", "rwlock"},       {"::write_contended", "rwlock"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++) {
        if (strstr(name, functions[i].part))
            return functions[i].kind;
    }
    return NULL;
}

static const char *kind_in_frames(const struct profile *profile, const frame_id *frames, size_t depth)
{
    const char *kind = NULL;
    for (size_t left = MOST_FRAMES_IN_LOCK; !kind && left && depth--;) {
        const struct frame *frame = profile_frame(profile, frames[depth]);
        if (frame->kind == FRAME_KERNEL)
            continue;
        kind = kind_in_function(profile_string(profile, frame->name));
        left--;
    }
    return kind;
}

char *lock_marker(const struct profile *profile, stack_id waiter, const struct lock_sighting *lock,
                  const char *name)
{
    size_t depth;
    const frame_id *frames = profile_stack(profile, waiter, &depth);
    if (runtimes_deny_lock(lock, profile, frames, depth))
        return NULL;
    if (lock->kind == LOCK_OF_RUNTIME)
        return *name ? g_strdup(name) : NULL;
    const char *kind = lock->kind == LOCK_FILE    ? "file lock"
                       : lock->kind == LOCK_MUTEX ? "mutex"
                                                  : kind_in_frames(profile, frames, depth);
    return kind ? g_strconcat("[", kind, *name ? " " : "", name, "]", NULL) : NULL;
}
