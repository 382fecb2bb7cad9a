/* How one process's generated code is walked. A runtime fills this in, and capture gives it to the walkers.
 */
#pragma once

#include <linux/types.h>

#include "include/runtime/jit_code.h"
#include "include/runtime/walkers.h"

/* What the native walker does at generated code that no runtime's walker takes. */
enum generated_code {
    /* The code keeps a frame pointer, and a perf map names it. */
    GENERATED_HAS_FRAME_POINTER,
    /* The frame pointer register may point at any older frame, so the walk ends at the first such code. */
    GENERATED_ENDS_WALK,
    /* The walk ends, and the address says nothing either: the runtime has not set up its tables yet, or a
     * copy of a stack is so old that other code may have its addresses now. */
    GENERATED_UNKNOWN,
};

#define LAYOUT_OWN_BYTES 304

struct code_layout {
    __u32 walker;       /* enum walker */
    __u32 generated;    /* enum generated_code, if the walker is the native one */
    __u64 unknown_word; /* the runtime's word for a frame of GENERATED_UNKNOWN */
    union {
        _Alignas(8) __u8 own[LAYOUT_OWN_BYTES]; /* only the runtime's walker knows what they mean */
        struct jit_code jit_codes[JIT_CODES];   /* the native walker tries these before `generated` */
    };
};

/* The one that can leave the process's generated code. */
static inline enum walker walker_of(const struct code_layout *layout)
{
    return layout ? layout->walker : WALKER_NATIVE;
}
