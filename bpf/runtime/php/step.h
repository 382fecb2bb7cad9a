/* Lists a thread's PHP frames, one in each step. Nothing of a frame lies on the C stack, so runs are counted:
 * one ends with each user function that C has called. */
#pragma once

#include "bpf/runtime/php/generators.h"

/* What the step needs of a zend_execute_data. */
struct php_frame {
    __u64 opline, generator, function, prev;
    __u32 call_info;
};

/* The frame that the innermost loop is running, or 0 if that is not known. */
WALK_INLINE __u64 php_loops_frame(const struct walk *walk)
{
    return php_layout(walk)->opline_place == PHP_OPLINE_IN_REGISTER ? walk->loops.registers[0] : 0;
}

/* For the innermost frame, whose own member may be that of its last call. Generated code keeps track of
 * nothing else. */
WALK_INLINE __u64 php_running_opline(struct walk *walk, __u64 saved)
{
    if (!walk->loops.count || walk->loops.is_generated)
        return 0;
    if (php_layout(walk)->opline_place == PHP_OPLINE_IN_FRAME)
        return saved;
    return php_loops_frame(walk) == php_state(walk)->frame ? walk->loops.registers[1]
           : php_loops_frame(walk)                         ? saved
                                                           : 0;
}

/* If the instruction that was copied last calls an internal function with no frame, pushes that. */
WALK_FUNCTION(int, php_push_frameless, struct walk *walk)
{
    if (!walk)
        return false;
    __u8 opcode = (__u8)copied(walk, PHP_OPLINE_OPCODE);
    __u64 table = php_layout(walk)->frameless_functions,
          index = (__u32)copied(walk, PHP_OPLINE_EXTENDED_VALUE);
    if (!table || opcode < PHP_FRAMELESS_ICALL_0 || opcode > PHP_FRAMELESS_ICALL_3)
        return false;
    __u64 function = heap_word(walk, heap_word(walk, table + walk->heap.bias) + 8 * index);
    struct php_state *state = php_state(walk);
    if (function && php_read_function(walk, function)) {
        walk_push(walk, word_make(WORD_FUNCTION, state->function_id));
        php_push_tag(walk, TAG_POSITION, 0);
    }
    return true;
}

/* The tag for a generator's frame, whose caller is the state's frame. */
WALK_FUNCTION(int, php_leave_generator, struct walk *walk, __u64 generator, __u64 is_in_loop)
{
    if (!walk)
        return TAG_POSITION;
    struct php_state *state = php_state(walk);
    /* While it yields from an array or an iterator, it is linked in with no loop. */
    state->generators_end_run = is_in_loop || !(__u8)heap_word(walk, generator + PHP_GENERATOR_VALUES_TYPE);
    state->generator = php_generator_of_placeholder(walk, state->frame);
    return state->generators_end_run && !state->generator ? TAG_LAST_POSITION : TAG_POSITION;
}

WALK_INLINE void php_leave_user_frame(struct walk *walk, const struct php_frame *frame)
{
    struct php_state *state = php_state(walk);
    __u32 line =
        php_copy_opline(walk, state->has_frames ? frame->opline : php_running_opline(walk, frame->opline));
    if (line && !state->has_shown_frameless && php_push_frameless(walk)) {
        state->has_shown_frameless = true;
        return;
    }
    if (state->frame == state->loops_frame)
        php_push_tag(walk, TAG_LOOPS_FRAME, 0);
    bool is_in_loop = state->frame == php_loops_frame(walk);
    state->has_shown_frameless = false;
    state->awaits_loops_frame &= !is_in_loop;
    state->frame = frame->prev;
    /* An attribute's constructor has a made-up caller. */
    if (!state->is_named && !(frame->call_info & PHP_CALL_CODE))
        return;
    __u64 tag = frame->call_info & PHP_CALL_TOP ? TAG_LAST_POSITION : TAG_POSITION;
    if (frame->call_info & PHP_CALL_GENERATOR)
        tag = php_leave_generator(walk, frame->generator, is_in_loop);
    php_push_function(walk, tag, line);
}

/* Two have no name: the first frame of a fiber; and, for a moment, a constructor that a class lacks. */
WALK_INLINE void php_leave_internal_frame(struct walk *walk, const struct php_frame *frame)
{
    struct php_state *state = php_state(walk);
    state->frame = frame->prev;
    if (state->is_named)
        php_push_function(walk, frame->call_info & PHP_CALL_TOP ? TAG_CALLED_BY_C : TAG_POSITION, 0);
    else if (state->has_frames && !state->awaits_loops_frame)
        php_push_tag(walk, TAG_OTHER_STACK, 0);
    else if (state->has_frames)
        state->frame = 0;
}

/* False if the chain is broken. */
WALK_FUNCTION(int, php_leave_frame, struct walk *walk)
{
    if (!walk || !copy_object(walk, php_state(walk)->frame, PHP_FRAME_PREV + 8))
        return false;
    struct php_state *state = php_state(walk);
    const struct php_frame frame = {copied(walk, PHP_FRAME_OPLINE), copied(walk, PHP_FRAME_RETURN_VALUE),
                                    copied(walk, PHP_FRAME_FUNC), copied(walk, PHP_FRAME_PREV),
                                    (__u32)copied(walk, PHP_FRAME_CALL_INFO)};
    if (!frame.function)
        state->frame = frame.prev;
    else if (!php_read_function(walk, frame.function))
        return false;
    else if (state->is_internal)
        php_leave_internal_frame(walk, &frame);
    else
        php_leave_user_frame(walk, &frame);
    return true;
}

WALK_INLINE bool php_is_in_loop_itself(const struct walk *walk)
{
    return walk->words[0] >> TAG_VALUE_BITS == word_tagged(INTERPRETER_PHP, TAG_LOOP, 0) >> TAG_VALUE_BITS;
}

/* `running` is the innermost frame of a user function. While a loop enters or leaves a frame that is not
 * linked in, it still belongs with that frame's caller, unless the caller is C. */
WALK_FUNCTION(int, php_find_loop_state, struct walk *walk, __u64 running)
{
    if (!walk)
        return LOOP_UNKNOWN;
    struct php_state *state = php_state(walk);
    state->loops_frame = php_loops_frame(walk);
    /* A walk that will be finished later has not reached the loop, but may have stopped with its register. */
    if (!walk->loops.count && rule_register(walk, REGISTER_LAST_PRESERVED - 1, 0) == running)
        state->loops_frame = running;
    if (!state->loops_frame)
        return LOOP_UNKNOWN;
    /* On its way out to an internal function, the register holds that one's frame, and then C's own value. */
    if (state->loops_frame != running && state->frame != running &&
        (state->loops_frame == state->frame || php_is_in_loop_itself(walk)))
        return LOOP_FINISHED;
    if (state->loops_frame == running || !copy_object(walk, state->loops_frame, PHP_FRAME_PREV + 8))
        return LOOP_BUSY;
    __u64 caller = copied(walk, PHP_FRAME_PREV);
    if (caller != running && caller != state->frame)
        return LOOP_BUSY;
    state->loops_frame = caller;
    return copied(walk, PHP_FRAME_CALL_INFO) & PHP_CALL_TOP ? LOOP_FINISHED : LOOP_BUSY;
}

/* False if the first frame cannot be read. */
WALK_FUNCTION(int, php_begin, struct walk *walk)
{
    if (!walk || !copy_object(walk, php_layout(walk)->current_execute_data + walk->heap.bias, 8))
        return false;
    struct php_state *state = php_state(walk);
    state->has_begun = true;
    state->first_depth = walk->depth;
    state->frame = copied(walk, 0);
    __u64 running = state->frame, function = heap_word(walk, running + PHP_FRAME_FUNC);
    if ((__u8)heap_word(walk, function) == PHP_INTERNAL_FUNCTION) {
        running = heap_word(walk, running + PHP_FRAME_PREV);
        /* In a switch of fibers, the stack is one's for a moment while the frames are still the other's. */
        __u64 fiber_class = php_layout(walk)->fiber_class;
        state->awaits_loops_frame =
            fiber_class && php_loops_frame(walk) &&
            heap_word(walk, function + PHP_FUNCTION_SCOPE) == heap_word(walk, fiber_class + walk->heap.bias);
    }
    php_push_tag(walk, TAG_LOOP_STATE, (__u32)php_find_loop_state(walk, running));
    return true;
}

WALK_FUNCTION(int, php_step, struct walk *walk)
{
    if (!walk || !has_room_for_frame(walk))
        return true;
    struct php_state *state = php_state(walk);
    if (!state->has_begun)
        return !php_begin(walk);
    if (state->generator)
        return !(state->generators_end ? php_push_generator(walk) : php_count_generator(walk));
    if (state->frame)
        return !php_leave_frame(walk);
    if (state->awaits_loops_frame)
        walk->depth = state->first_depth;
    else
        php_push_tag(walk, TAG_END, 0);
    return true;
}
