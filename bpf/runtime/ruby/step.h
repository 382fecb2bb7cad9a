/* Lists a thread's Ruby frames, one in each step. They are an array of control frames, of which each call of
 * the loop, rb_vm_exec, has marked one as the frame that it finishes with. */
#pragma once

#include "bpf/runtime/interpreter.h"
#include "bpf/runtime/ruby/functions.h"
#include "bpf/runtime/ruby/threads.h"

/* In the flags of a frame's environment. */
enum ruby_frame_flag {
    VM_FRAME_MAGIC_METHOD = 0x11110001,
    VM_FRAME_MAGIC_BLOCK = 0x22220001,
    VM_FRAME_MAGIC_CLASS = 0x33330001,
    VM_FRAME_MAGIC_TOP = 0x44440001,
    VM_FRAME_MAGIC_CFUNC = 0x55550001,
    VM_FRAME_MAGIC_IFUNC = 0x66660001,
    VM_FRAME_MAGIC_EVAL = 0x77770001,
    VM_FRAME_MAGIC_RESCUE = 0x78880001,
    VM_FRAME_MAGIC_DUMMY = 0x79990001,
    VM_FRAME_MAGIC_MASK = 0x7fff0001,
    VM_FRAME_FLAG_FINISH = 0x20,
    VM_FRAME_FLAG_CFRAME = 0x80,
};

WALK_INLINE void ruby_push(struct walk *walk, __u64 function_id, enum interpreter_tag tag, __u64 line)
{
    walk_push(walk, word_make(WORD_FUNCTION, function_id));
    walk_push(walk, word_tagged(INTERPRETER_RUBY, tag, line));
}

WALK_FUNCTION(int, ruby_begin_list, struct walk *walk)
{
    if (!walk)
        return 0;
    /* A frame is marked before its loop is called, and has gone before that returns. */
    walk_push(walk, word_tagged(INTERPRETER_RUBY, TAG_LOOP_STATE, LOOP_UNKNOWN));
    __u64 activity = (__u64)ruby_find_activity(walk);
    /* It stays under the innermost frame, wherever that is put. */
    if (activity) {
        ruby_begin_description(walk, activity);
        ruby_push(walk, ruby_end_description(walk), TAG_CALLED_BY_C, 0);
    }
    return 0;
}

/* Whether the next frame is a C method's, or a block's that is written in C. */
WALK_INLINE bool ruby_is_called_by_c(struct walk *walk)
{
    return heap_word(walk, heap_word(walk, ruby_state(walk)->frame + CFP_EP)) & VM_FRAME_FLAG_CFRAME;
}

WALK_INLINE bool ruby_runs_iseq(__u64 magic)
{
    return magic == VM_FRAME_MAGIC_METHOD || magic == VM_FRAME_MAGIC_BLOCK || magic == VM_FRAME_MAGIC_CLASS ||
           magic == VM_FRAME_MAGIC_TOP || magic == VM_FRAME_MAGIC_EVAL || magic == VM_FRAME_MAGIC_RESCUE;
}

/* Generated code notes its place only before it calls something, so its frame's `pc` is old. */
WALK_INLINE bool ruby_was_in_generated_code(const struct walk *walk)
{
    const struct ruby_layout *layout = ruby_layout(walk);
    __u64 address = walk->registers.pc - walk->heap.bias;
    return word_kind(walk->words[0]) != WORD_NATIVE &&
           (address < layout->loop_start || address >= layout->loop_end);
}

/* False if it is no frame. The first may not have been filled in yet, and then it holds nothing for sure. */
WALK_FUNCTION(int, ruby_leave_frame, struct walk *walk, __u64 frame, __u64 is_first)
{
    if (!walk || !copy_object(walk, frame, CFP_EP + 8))
        return false;
    struct ruby_state *state = ruby_state(walk);
    __u64 pc = copied(walk, CFP_PC), iseq = copied(walk, CFP_ISEQ);
    if (!ruby_copy_environment(walk, copied(walk, CFP_EP)))
        return false;
    __u64 flags = copied(walk, ENV_FLAGS), magic = flags & VM_FRAME_MAGIC_MASK;
    /* An extension is loaded under a top frame that is marked, but never run. */
    if (magic == VM_FRAME_MAGIC_IFUNC || magic == VM_FRAME_MAGIC_DUMMY ||
        (magic == VM_FRAME_MAGIC_TOP && !pc))
        return true;
    if (magic == VM_FRAME_MAGIC_CFUNC) {
        if (ruby_read_c_method(walk) || !is_first)
            ruby_push(walk, state->function_id, ruby_is_called_by_c(walk) ? TAG_CALLED_BY_C : TAG_POSITION,
                      0);
        return true;
    }
    if (!ruby_runs_iseq(magic))
        return false;
    if (is_first && ruby_was_in_generated_code(walk))
        pc = 0;
    __u64 facts = 0;
    if (state->rescue_iseq) {
        iseq = state->rescue_iseq;
        pc = state->rescue_pc;
        facts = RUBY_IS_RESCUE;
        state->rescue_iseq = 0;
    }
    /* As in Ruby's own backtraces. */
    if (magic == VM_FRAME_MAGIC_RESCUE && !(flags & VM_FRAME_FLAG_FINISH) && !ruby_is_before(walk, 3, 4)) {
        state->rescue_iseq = iseq;
        state->rescue_pc = pc;
    } else if (ruby_read_iseq(walk, iseq, pc, facts) || !is_first) {
        ruby_push(walk, state->function_id, flags & VM_FRAME_FLAG_FINISH ? TAG_LAST_POSITION : TAG_POSITION,
                  state->line);
    }
    return true;
}

WALK_FUNCTION(int, ruby_step, struct walk *walk)
{
    if (!walk || !has_room_for_frame(walk))
        return true;
    struct ruby_state *state = ruby_state(walk);
    if (state->stage < RUBY_FIRST_FRAME) {
        if (!(state->stage == RUBY_BEGIN ? ruby_begin_search(walk) : ruby_search_on(walk)))
            return true;
        if (state->stage == RUBY_FIRST_FRAME)
            ruby_begin_list(walk);
        return false;
    }
    __u64 frame = state->frame, is_first = state->stage == RUBY_FIRST_FRAME;
    if (frame >= state->frames_end) {
        if (frame == state->frames_end)
            walk_push(walk, word_tagged(INTERPRETER_RUBY, TAG_END, 0));
        return true;
    }
    state->frame += ruby_layout(walk)->control_frame_bytes;
    state->stage = RUBY_FRAMES;
    return !ruby_leave_frame(walk, frame, is_first) && !is_first;
}
