/* With `yield from`, PHP resumes the innermost generator directly, and links in one placeholder for all those
 * that yield from it. Each of these leads to the next inner one, so they are counted first, and then pushed
 * into their places from the last. */
#pragma once

#include "bpf/runtime/php/function.h"

/* The generator whose placeholder the frame is, or 0. */
WALK_INLINE __u64 php_generator_of_placeholder(struct walk *walk, __u64 frame)
{
    __u64 generator = frame - php_layout(walk)->generator_execute_fake;
    return heap_word(walk, frame + PHP_FRAME_THIS) == generator && !heap_word(walk, frame + PHP_FRAME_FUNC)
               ? generator
               : 0;
}

/* For the state's generator and its frame, which is the placeholder. False if the list ends here. */
WALK_FUNCTION(int, php_count_generator, struct walk *walk)
{
    if (!walk)
        return false;
    struct php_state *state = php_state(walk);
    state->generator = heap_word(walk, state->generator + PHP_GENERATOR_PARENT);
    if (state->generator) {
        __u32 depth = walk->depth;
        walk->depth += 2 * ++state->generators;
        bool has_room = has_room_for_frame(walk);
        walk->depth = depth;
        return has_room;
    }
    state->generator = state->frame - php_layout(walk)->generator_execute_fake;
    state->generators_depth = walk->depth;
    state->generators_end = walk->depth + 2 * state->generators;
    return state->generators != 0;
}

/* False if it cannot be read. Until the last is pushed, the walk's depth leaves them all out. */
WALK_FUNCTION(int, php_push_generator, struct walk *walk)
{
    if (!walk)
        return false;
    struct php_state *state = php_state(walk);
    __u64 frame = heap_word(walk, state->generator + PHP_GENERATOR_EXECUTE_DATA);
    __u64 function = heap_word(walk, frame + PHP_FRAME_FUNC);
    if (!function || !php_read_function(walk, function))
        return false;
    __u32 line =
        php_copy_opline(walk, heap_word(walk, frame + PHP_FRAME_OPLINE) - php_layout(walk)->bytes_past_yield);
    if ((__u8)copied(walk, PHP_OPLINE_OPCODE) != PHP_YIELD_FROM)
        line = 0;
    walk->depth = state->generators_depth + 2 * --state->generators;
    bool ends_run = state->generators_end_run && walk->depth + 2 == state->generators_end;
    php_push_function(walk, ends_run ? TAG_LAST_POSITION : TAG_POSITION, line);
    if (state->generators) {
        walk->depth = state->generators_depth;
        state->generator = heap_word(walk, state->generator + PHP_GENERATOR_PARENT);
        return state->generator != 0;
    }
    walk->depth = state->generators_end;
    state->generator = state->generators_end = 0;
    state->frame = heap_word(walk, state->frame + PHP_FRAME_PREV);
    return true;
}
