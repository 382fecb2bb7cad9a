/* Leaves the frames of V8's generated code and of its built-ins, which all keep a frame pointer. A step
 * pushes one function, so a frame with inlined ones takes several.
 *
 * Only the innermost code may have no frame: it may be in its prologue or epilogue, or be a built-in that
 * needs none. The frame pointer is then its caller's, and leads to the right function anyway. To know that
 * one's line and what is inlined there, the top of the stack is searched for an address in its code. */
#pragma once

#include "bpf/runtime/v8/entry.h"

#define V8_MOST_GUESSES 4
#define V8_WASM_MARKER (4 << 1)

enum v8_code_place {
    V8_IN_NO_CODE, /* or in a page that V8 has made writable for a moment */
    V8_IN_GENERATED_CODE,
    V8_IN_BUILTIN,
    V8_IN_PASSING_BUILTIN, /* the interpreter, and others that only pass a call on */
    V8_IN_OTHER_CODE,
};

WALK_FUNCTION(int, v8_classify, struct walk *walk, __u64 address)
{
    if (!walk || !walk_locate(walk, address))
        return V8_IN_NO_CODE;
    if (walk->region.kind == REGION_GENERATED)
        return V8_IN_GENERATED_CODE;
    __u32 flags = walk->region.kind == REGION_FILE ? v8_rule_flags(walk, address) : 0;
    return !(flags & UNWIND_ENGINE_CODE) ? V8_IN_OTHER_CODE
           : flags & UNWIND_PASSES_CALL  ? V8_IN_PASSING_BUILTIN
                                         : V8_IN_BUILTIN;
}

/* Leaves interrupted code that is about to make its frame or to return. False at any other instruction. */
WALK_FUNCTION(int, v8_leave_at_edge, struct walk *walk)
{
    __u32 code = 0;
    if (!walk || !walk->interrupted || !v8_state(walk)->has_fresh_heap ||
        !walk_read(walk, walk->pc, &code, sizeof(code)))
        return false;
#ifdef REGISTER_LINK
    /* mov x29, sp; stp x29, x30, [sp, #-16]!; ret */
    __u64 pushed = code == 0x910003fd ? 16 : 0;
    if (!pushed && code != 0xa9bf7bfd && code != 0xd65f03c0)
        return false;
    walk_return_to(walk, walk->registers.general[REGISTER_LINK], walk->sp + pushed);
#else
    /* mov %rsp, %rbp; push %rbp before that; ret, with or without a count */
    __u64 pushed = (code & 0xffffff) == 0xe58948 ? 8 : 0;
    if (!pushed && code != 0xe5894855 && (code & 0xfe) != 0xc2)
        return false;
    walk_return_to(walk, walk_stack_word(walk, walk->sp + pushed), walk->sp + pushed + 8);
#endif
    return true;
}

/* The next word that may be the return address of code with no frame. */
WALK_INLINE __u64 v8_next_guess(struct walk *walk)
{
    __u64 number = V8_MOST_GUESSES - v8_state(walk)->guesses_left--;
#ifdef REGISTER_LINK
    if (number-- == 0)
        return arch_code_address(walk->registers.general[REGISTER_LINK]);
#endif
    return arch_code_address(walk_stack_word(walk, walk->sp + 8 * number));
}

/* What a step goes on to do. */
enum v8_plan {
    V8_LISTS_NOTHING,
    V8_LISTS_FRAME,     /* its function alone */
    V8_LISTS_CODE,      /* for the frame's function */
    V8_LISTS_BARE_CODE, /* for the code's own, which has no frame or not all of one */
};

WALK_FUNCTION(int, v8_judge_guess, struct walk *walk, __u64 place, __u64 has_code)
{
    if (!walk)
        return V8_LISTS_NOTHING;
    struct v8_state *state = v8_state(walk);
    bool is_right = has_code && v8_code_fits_frame(state);
    /* A built-in's function, or an interpreted one, has called. */
    if (is_right || place == V8_IN_BUILTIN || place == V8_IN_PASSING_BUILTIN)
        state->guesses_left = 0;
    state->leaves_frame = !state->guesses_left;
    return is_right ? V8_LISTS_CODE : state->leaves_frame ? V8_LISTS_FRAME : V8_LISTS_NOTHING;
}

/* A built-in that runs as a function is called by that one's name. */
WALK_INLINE bool v8_frame_has_name(struct walk *walk)
{
    if (!v8_state(walk)->frame_shared)
        return false;
    return v8_state(walk)->function.source || v8_is_text(walk, v8_state(walk)->function.name_or_scope_info);
}

/* For code that is no JavaScript function's. */
WALK_FUNCTION(int, v8_push_other_code, struct walk *walk, __u64 address, __u64 place, __u64 has_code)
{
    if (!walk)
        return 0;
    if (place == V8_IN_BUILTIN && (walk->interrupted || !v8_frame_has_name(walk)))
        walk_push(walk, v8_region_word(walk, address));
    else if (has_code && v8_state(walk)->code.kind == V8_REGEXP_KIND)
        v8_push_regexp(walk);
    else if (place == V8_IN_GENERATED_CODE && !has_code &&
             v8_frame_slot(walk, V8_FRAME_CONTEXT) == V8_WASM_MARKER)
        walk_push_private(walk, word_make(WORD_ADDRESS, address));
    return 0;
}

WALK_FUNCTION(int, v8_judge_code, struct walk *walk, __u64 address, __u64 place, __u64 has_code)
{
    if (!walk)
        return V8_LISTS_NOTHING;
    struct v8_state *state = v8_state(walk);
    bool is_function = has_code && state->code.kind >= state->layout.code.baseline_kind;
    bool was_interrupted = walk->interrupted;
    int if_bare = is_function && was_interrupted ? V8_LISTS_BARE_CODE : V8_LISTS_NOTHING;
    if (!is_function)
        v8_push_other_code(walk, address, place, has_code);
    state->leaves_frame = !v8_leave_at_edge(walk);
    if (!state->leaves_frame)
        return if_bare;
    if (is_function && v8_code_fits_frame(state) && address != state->code.start)
        return V8_LISTS_CODE;
    if (!is_function && !was_interrupted)
        return V8_LISTS_FRAME;
    if (state->frame_shared) {
        state->guesses_left = V8_MOST_GUESSES;
        state->leaves_frame = false;
    }
    return if_bare;
}

/* With no layout the code may be any runtime's, and user space must decide. */
WALK_FUNCTION(int, v8_give_up, struct walk *walk)
{
    if (!walk)
        return 0;
    __u64 address = walk->pc - !walk->interrupted;
    bool is_file = walk_locate(walk, address) && walk->region.kind == REGION_FILE;
    if (is_file)
        walk_push(walk, v8_region_word(walk, address));
    else
        walk_push_private(walk, word_make(WORD_ADDRESS, address));
    walk_stop(walk, is_file || walk_find_layout(walk) ? WALK_INCOMPLETE : WALK_NEEDS_HELP);
    return 0;
}

/* Looks at the code in hand or at the next guess, and lists the functions that follow from it. */
WALK_INLINE void v8_list_next(struct walk *walk)
{
    struct v8_state *state = v8_state(walk);
    bool is_guess = state->guesses_left;
    __u64 address = is_guess ? v8_next_guess(walk) - 1 : walk->pc - !walk->interrupted;
    __u32 place = v8_classify(walk, address);
    state->leaves_frame = false;
    if (!is_guess && place == V8_IN_OTHER_CODE) {
        walk->owned_end = 0;
        return;
    }
    bool is_read = is_guess || v8_read_frame(walk);
    if (!is_guess && place == V8_IN_NO_CODE && is_read && !state->frame_shared) {
        walk_stop(walk, WALK_INCOMPLETE);
        return;
    }
    bool has_code = (place == V8_IN_GENERATED_CODE || (place == V8_IN_NO_CODE && !is_guess)) &&
                    state->has_fresh_heap && v8_find_code(walk, address);
    int plan =
        is_guess ? v8_judge_guess(walk, place, has_code) : v8_judge_code(walk, address, place, has_code);
    if (plan == V8_LISTS_CODE || plan == V8_LISTS_BARE_CODE)
        v8_list_code(walk, plan == V8_LISTS_CODE ? state->frame_shared : state->code.shared, address);
    else if (plan == V8_LISTS_FRAME)
        v8_list_frame_with_position(walk);
    /* A regular expression's frame may look like a function's. */
    if (!is_read && state->leaves_frame && !(has_code && state->code.kind == V8_REGEXP_KIND))
        v8_push_missing(walk);
}

WALK_FUNCTION(int, v8_step, struct walk *walk)
{
    if (!walk)
        return 0;
    struct v8_state *state = v8_state(walk);
    if (walk->state_owner != WALKER_V8 && !v8_begin(walk))
        return v8_give_up(walk);
    /* Until the walk is back in C++. */
    walk->owned_start = 0;
    walk->owned_end = ~0ULL;
    if (!state->listed_shared)
        v8_list_next(walk);
    if (state->listed_shared)
        v8_push_listed(walk);
    if (!state->listed_shared && state->leaves_frame)
        frame_pointer_step(walk);
    return 0;
}

#ifdef __bpf__
/* Node gives its threads their names through the kernel. */
#define v8_thread_name(scratch) THREAD_NAME_UNREAD
#endif
