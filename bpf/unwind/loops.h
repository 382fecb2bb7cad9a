/* The native frames of interpreters' evaluation loops, which their unwind rules mark. */
#pragma once

#include "bpf/unwind/frame.h"

WALK_INLINE __u64 place_on_stack(const struct walk *walk, __u64 address)
{
    return address - walk->loops.first_sp;
}

/* Whether the frame to leave has called a loop, by itself or through frames that only pass calls on. */
WALK_INLINE bool has_called_loop(const struct walk *walk)
{
    return walk->loops.count && walk->loops.depth == walk->depth;
}

/* For a loop's frame that is about to be left. */
WALK_FUNCTION(int, note_loop_registers, struct walk *walk)
{
    if (!walk || walk->loops.count)
        return 0;
    walk->loops.registers[0] = rule_register(walk, REGISTER_LAST_PRESERVED - 1, 0);
    walk->loops.registers[1] = rule_register(walk, REGISTER_LAST_PRESERVED, 0);
    return 0;
}

/* Pushes the frame that has just been left, which was at `address` and would else be `word`. The loop of a
 * second copy of one interpreter stays a native frame. */
WALK_FUNCTION(int, push_loop, struct walk *walk, __u64 interpreter, __u64 word, __u64 address)
{
    if (!walk || interpreter >= INTERPRETERS)
        return 0;
    struct interpreter_code *code = &walk->loops.code[interpreter];
    if (!code->address)
        *code = (struct interpreter_code){address, word};
    if (word_file(code->word) != word_file(word)) {
        walk_push(walk, word);
        return 0;
    }
    walk_push(walk, word_tagged(interpreter, TAG_LOOP, place_on_stack(walk, walk->sp)));
    walk->loops.depth = walk->depth;
    walk->loops.address = address;
    /* Each loop runs a frame, which will need two words. */
    if (walk->depth + 2 * ++walk->loops.count >= STACK_MAX_WORDS)
        walk_stop(walk, WALK_TRUNCATED);
    return 0;
}

/* For a perf map's sake, an interpreter may call its loop through a generated stub for each function. The
 * loop's own frames say the same, so the stub is left with no word. False if this is no such stub. */
WALK_FUNCTION(int, leave_loop_stub, struct walk *walk)
{
    if (!walk || !has_called_loop(walk))
        return false;
    __u64 rest = 0;
    bool has_frame_record = walk->fp == walk->sp;
    if (!has_frame_record && !(walk_read(walk, walk->pc, &rest, sizeof(rest)) && arch_ends_bare_stub(rest)))
        return false;
    if (has_frame_record)
        walk->fp = walk_stack_word(walk, walk->sp);
    walk->stop_reason = STOP_WRONG_RULE;
    walk_enter_caller(walk, walk_stack_word(walk, walk->sp + 8), walk->sp + 16);
    return true;
}
