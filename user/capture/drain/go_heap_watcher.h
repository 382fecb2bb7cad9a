/* The events `alloc` and `inuse` of Go programs: finds them among the targets, and reads the samples that
 * their runtimes take. It looks between windows too, since nothing can be read of a process that has gone. */
#pragma once

#include "capture/load/programs.h"
#include "capture/stacks/stack_table.h"

struct go_heap_watcher;

struct go_heap_watcher_parts {
    const struct programs *programs;
    const struct code_view *code;
    struct stack_table *stack_table;
    struct memory_pool *pool;
    GArray *tallies; /* is appended to */
    uint64_t events;
    bool continuous;
};

/* NULL if neither event is chosen, which all the others take. The parts must outlive the result. */
struct go_heap_watcher *go_heap_watcher_create(struct go_heap_watcher_parts parts);
void go_heap_watcher_destroy(struct go_heap_watcher *watcher);

/* What was allocated before this is left out. Times are on the monotonic clock. */
void go_heap_watcher_start(struct go_heap_watcher *watcher, int64_t now_ns);
/* A target has begun another program, which may not live long. */
void go_heap_watcher_note_exec(struct go_heap_watcher *watcher, int64_t now_ns);
/* When go_heap_watcher_work is due; INT64_MAX for never. */
int64_t go_heap_watcher_due_ns(const struct go_heap_watcher *watcher);
void go_heap_watcher_work(struct go_heap_watcher *watcher, int64_t now_ns);
void go_heap_watcher_end_window(struct go_heap_watcher *watcher, int64_t end_ns, bool is_last);
