/* Leaves a frame of code that HotSpot generated. */
#pragma once

#include "bpf/unwind/native.h"

WALK_FUNCTION int hotspot_step(struct walk *walk)
{
    if (!walk)
        return 0;
    walk_push_private(walk, word_make(WORD_ADDRESS, walk->pc - !walk->interrupted));
    return frame_pointer_step(walk);
}
