/* The event `tasks`: finds the targets that are Go programs, and looks at their goroutines a few times a
 * second. What a look has seen is charged until the next, so that each window has all of its time. */
#pragma once

#include "capture/load/programs.h"
#include "capture/stacks/stack_table.h"

struct task_watcher;

/* The arguments must outlive the result. Tallies are appended to `tallies`. */
struct task_watcher *task_watcher_create(const struct programs *programs, const struct code_view *code,
                                         struct stack_table *stack_table, bool continuous, GArray *tallies);
void task_watcher_destroy(struct task_watcher *watcher);

/* These take NULL, for a recording without the event. Times are on the monotonic clock. */
void task_watcher_start(struct task_watcher *watcher, int64_t now_ns);
/* A target has begun another program, which may not live long. */
void task_watcher_note_exec(struct task_watcher *watcher, int64_t now_ns);
/* When task_watcher_work is due; INT64_MAX for never. */
int64_t task_watcher_due_ns(const struct task_watcher *watcher);
/* No window may have ended before `now_ns` that task_watcher_end_window has not been told of. */
bool task_watcher_work(struct task_watcher *watcher, int64_t now_ns, GError **error);
bool task_watcher_end_window(struct task_watcher *watcher, int64_t end_ns, bool is_last, GError **error);
