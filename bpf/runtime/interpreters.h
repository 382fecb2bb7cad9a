/* Adds the interpreters' own frames to a walk whose native part has ended. They lie on the heap, so this is
 * only for a thread that is still where its registers were taken. */
#pragma once

#include "bpf/runtime/cpython/step.h"
#include "bpf/runtime/php/step.h"
#include "bpf/runtime/ruby/step.h"

/* Enough for the deepest stack, and for a search among thousands of threads. */
#define HEAP_MAX_STEPS 8192

/* False if the walk has not met that interpreter's code. */
WALK_FUNCTION(int, begin_heap_walk, struct walk *walk, __u64 interpreter)
{
    if (!walk || interpreter >= INTERPRETERS || !walk->loops.code[interpreter].address)
        return false;
    const struct interpreter_code *code = &walk->loops.code[interpreter];
    const struct interpreter_layout *layout = walk_find_interpreter(walk, word_file(code->word));
    if (!layout)
        return false;
    struct heap_walk *heap = &walk->heap;
    heap->bias = interpreter_bias(layout, code->address, (__u32)code->word);
    __builtin_memcpy(heap->layout, layout->own, sizeof(heap->layout));
    __builtin_memset(heap->state, 0, sizeof(heap->state));
    return true;
}

#define DEFINE_HEAP_LOOP(NAME, name) DEFINE_WALK_LOOP(take_##name##_steps, name##_step, HEAP_MAX_STEPS)
RUNTIME_INTERPRETERS(DEFINE_HEAP_LOOP)

#define DEFINE_HEAP_WALK(NAME, name)                                                                         \
    WALK_INLINE void walk_##name##_heap(struct walk *walk)                                                   \
    {                                                                                                        \
        if (begin_heap_walk(walk, INTERPRETER_##NAME))                                                       \
            take_##name##_steps(walk);                                                                       \
    }
RUNTIME_INTERPRETERS(DEFINE_HEAP_WALK)

#ifndef __bpf__
#define WALK_HEAP(NAME, name) walk_##name##_heap(walk);

/* In the kernel each is a program of its own. */
WALK_INLINE void walk_heaps(struct walk *walk)
{
    RUNTIME_INTERPRETERS(WALK_HEAP)
}
#endif
