/* The walker in user space, over a copy of a stack: for samples that met code with no table yet, and for
 * threads that were asleep before their stacks could be taken. */
#pragma once

#include "capture/tables/code_view.h"
#include "runtime/task_labels.h"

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
    GBytes *heap_frames; /* the words of a RECORD_HEAP_FRAMES, or NULL */
};

struct walked_stack {
    const __u64 *words; /* until the next walk */
    size_t depth;
    enum walk_end end;
    enum stop_reason stop_reason;     /* unless it is whole or truncated */
    const struct task_labels *labels; /* or NULL; they last as the words do */
    bool has_inlined_calls;           /* as words of their own, so that each word is one frame */
};

/* Where the packed descriptions of interpreted functions are kept. */
struct descriptions {
    GBytes *(*find)(void *data, uint64_t id); /* may give NULL */
    void (*add)(void *data, uint64_t id, const struct description *description, size_t size);
    void *data;
};

struct user_walker;

/* `descriptions` gets those of the functions that sleepers are in. */
struct user_walker *user_walker_create(const struct code_view *code, const struct descriptions *descriptions);
void user_walker_destroy(struct user_walker *walker);

/* Loads the tables of the files that it meets. Memory that is no stack is read from the process, and so
 * is a stack outside the copy if the thread has slept ever since. The same goes for an interpreter's frames.
 */
struct walked_stack user_walker_walk(struct user_walker *walker, const struct stack_copy *copy);

uint64_t user_stack_pointer(const struct user_registers *registers);
