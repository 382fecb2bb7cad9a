/* The walkers that the kernel can run, and the hooks that they can be called from. */
#pragma once

#include "include/placed_probe.h"
#include "include/runtime/interpreter.h"

#define WALKER_NUMBER(NAME, name) WALKER_##NAME,
enum walker {
    WALKER_NATIVE,
    RUNTIME_WALKERS(WALKER_NUMBER) WALKERS,
};

#define COUNT_ENGINE(NAME, name) 1 +
#define HEAP_INTERPRETERS (INTERPRETERS - (RUNTIME_ENGINES(COUNT_ENGINE) 0))

/* After those comes a heap walker for each interpreter, which any of them may call for its frames. */
#define HEAP_WALKER(interpreter) ((enum walker)(WALKERS + (interpreter)))
/* The engines are the last of the interpreters, and of the walkers. */
#define ENGINE_WALKER(interpreter) ((enum walker)(WALKERS - INTERPRETERS + (interpreter)))
/* The last slot is for the labels of goroutines. */
#define LABEL_WALKER HEAP_WALKER(HEAP_INTERPRETERS)
#define WALKER_SLOTS (LABEL_WALKER + 1)

/* Each hook has an array of programs by enum walker. Events call the one in this slot, which may be any
 * walker, since all can leave native frames. */
#define WALKER_CALLED_FIRST WALKER_NATIVE

/* A tail call stays within one type of program and of attachment, and for tp_btf within one tracepoint. Each
 * row costs a verified copy of every walker in use, so a program that takes stacks is a raw_tp unless it
 * needs typed arguments. */
#define WALKER_HOOKS(ROW, argument)                                                                          \
    ROW(perf, "perf_event", argument)                                                                        \
    ROW(raw, "raw_tp", argument)                                                                             \
    ROW(uprobe, "uprobe", argument)                                                                          \
    ROW(placed, PLACED_SECTION, argument)                                                                    \
    ROW(paired, PAIRED_SECTION, argument)                                                                    \
    ROW(switch, "tp_btf/sched_switch", argument)                                                             \
    ROW(waking, "tp_btf/sched_waking", argument)
