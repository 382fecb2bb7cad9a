/* Whose code a frame is, so that a stack can be told in the few frames that its programmer knows. */
#pragma once

#include "profile/model/profile.h"

enum code_owner {
    OWNER_KERNEL,  /* also markers, and frames with no name */
    OWNER_RUNTIME, /* the C library, a virtual machine, a language's standard library */
    OWNER_LIBRARY, /* a framework or another dependency */
    OWNER_APPLICATION,
};

enum code_owner code_owner_of(const struct profile *profile, const struct frame *frame);

/* Chooses up to `most` frames of a stack, innermost first, and returns how many. They are the application's;
 * if it has none there, a library's, and so on. `frames` is outermost first, and holds no waker. */
size_t own_frames(const struct profile *profile, const frame_id *frames, size_t depth, frame_id *chosen,
                  size_t most);
