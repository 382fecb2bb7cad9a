#include "runtime/go/traceback.h"

/* On arm64 a signal handler that injects a call first pushes the link register. */
#define INJECTED_FRAME_BYTES 16

struct position {
    uint64_t pc, sp;
    uint64_t link; /* arm64's register, where it is known */
    bool is_exact; /* `pc` is no return address */
};

static bool find_frame(struct go_traceback *traceback, uint64_t pc, struct go_frame *frame)
{
    size_t slot = hash_word(0, pc) % GO_FRAME_CACHE;
    if (pc && traceback->cache[slot].pc == pc) {
        *frame = traceback->cache[slot].frame;
        return true;
    }
    if (!object_go_frame(traceback->object, pc - traceback->process->bias, frame))
        return false;
    traceback->cache[slot].pc = pc;
    traceback->cache[slot].frame = *frame;
    return true;
}

static void push(struct go_traceback *traceback, const struct go_frame *frame, bool is_exact)
{
    traceback->words[traceback->depth++] =
        word_native(traceback->file, (uint32_t)(frame->file_offset - !(is_exact || frame->is_at_entry)));
}

static uint64_t stack_word(struct reader *stack, const struct go_record *record, uint64_t address)
{
    reader_seek(stack, address - record->sp);
    return reader_le(stack, 8);
}

static struct position find_caller(uint16_t machine, const struct go_record *record, struct reader *stack,
                                   struct position at, const struct go_frame *frame)
{
    struct position caller = {.sp = at.sp + frame->depth, .is_exact = frame->was_injected};
    if (machine == EM_X86_64) {
        caller.pc = stack_word(stack, record, caller.sp);
        caller.sp += 8;
        return caller;
    }
    caller.pc = frame->depth ? stack_word(stack, record, at.sp) : at.link;
    if (frame->was_injected) {
        caller.link = stack_word(stack, record, caller.sp);
        caller.sp += INJECTED_FRAME_BYTES;
    }
    return caller;
}

void go_traceback_walk(struct go_traceback *traceback, const struct go_record *record, struct reader stack)
{
    bool has_whole_stack = stack.size == record->stack_high - record->sp;
    struct position at = {record->pc, record->sp, record->link, false};
    struct go_frame frame;
    traceback->depth = 0;
    traceback->end = WALK_INCOMPLETE;
    while (find_frame(traceback, at.pc, &frame)) {
        push(traceback, &frame, at.is_exact);
        if (frame.is_outermost) {
            traceback->end = at.sp == record->top_sp ? WALK_WHOLE : WALK_INCOMPLETE;
            return;
        }
        at = find_caller(traceback->process->program.machine, record, &stack, at, &frame);
        if (traceback->depth == STACK_MAX_WORDS || (stack.failed && !has_whole_stack)) {
            traceback->end = WALK_TRUNCATED;
            return;
        }
    }
}

void go_traceback_outline(struct go_traceback *traceback, const struct go_record *record)
{
    const struct go_process *process = traceback->process;
    struct go_frame frame;
    traceback->depth = 0;
    traceback->end = WALK_WHOLE;
    uint64_t exit_pc = process->bias + process->program.exit_pc;
    /* A thread of C's that calls Go is given a goroutine that began nowhere. */
    if (record->start_pc != exit_pc && find_frame(traceback, record->start_pc, &frame))
        push(traceback, &frame, true);
    if (find_frame(traceback, exit_pc, &frame))
        push(traceback, &frame, false);
    else
        traceback->end = WALK_INCOMPLETE;
}
