/* Whose code a frame is, so that a stack can be told in the few frames that its programmer knows. */
#pragma once

#include "profile/model/profile.h"

enum code_owner {
    OWNER_KERNEL,  /* also markers, and frames that are in no known file */
    OWNER_RUNTIME, /* the C library, a virtual machine, a language's standard library */
    OWNER_UNNAMED, /* a frame with no name in any other file, such as a stripped program */
    OWNER_LIBRARY, /* a framework or another dependency */
    OWNER_APPLICATION,
};

enum code_owner code_owner_of(const struct profile *profile, const struct frame *frame);

/* Chooses up to `most` frames of a stack, innermost first, and returns how many. They are the application's;
 * if it has none there, a library's, and so on. `frames` is outermost first, and holds no waker. */
size_t own_frames(const struct profile *profile, const frame_id *frames, size_t depth, frame_id *chosen,
                  size_t most);

/* The same for many stacks: `owners` is from code_owners, which has an entry for each frame and is for
 * g_free.
 */
uint8_t *code_owners(const struct profile *profile);
size_t own_frames_by(const struct profile *profile, const uint8_t *owners, const frame_id *frames,
                     size_t depth, frame_id *chosen, size_t most);
