/* The walker in user space, over a copy of a stack: for samples that met code with no table yet, and for
 * threads that were asleep before their stacks could be taken. */
#pragma once

#include "capture/tables/code_view.h"

struct stack_copy {
    struct process *process;
    uint64_t process_id; /* as BPF knows it */
    int64_t time_ns;
    bool has_run_on; /* the thread was not asleep, so the code in its stack may have been freed since */
    /* Of a thread that was asleep, and how often it had left a CPU by then. */
    pid_t sleeper;
    uint64_t switches;
    const struct user_registers *registers;
    uint64_t start;
    uint64_t middle_bytes; /* if not 0, `bytes` is in the order of a raw stack */
    const void *bytes;
    size_t size;
    const struct far_window *far_windows;
    size_t far_window_count;
};

struct walked_stack {
    const __u64 *words; /* until the next walk */
    size_t depth;
    enum walk_end end;
    enum stop_reason stop_reason; /* unless it is whole or truncated */
};

struct user_walker;

struct user_walker *user_walker_create(const struct code_view *code);
void user_walker_destroy(struct user_walker *walker);

/* Loads the tables of the files that it meets. Memory that is no stack is read from the process, and so
 * is a stack outside the copy if the thread has slept ever since. */
struct walked_stack user_walker_walk(struct user_walker *walker, const struct stack_copy *copy);

uint64_t user_stack_pointer(const struct user_registers *registers);
