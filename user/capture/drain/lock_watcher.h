/* Takes what the programs send of locks, and reads from the targets what they could not: which lock a thread
 * has waited for since before recording, and who owns one that has not been released. */
#pragma once

#include "capture/assemble/profile_builder.h"

struct capture_bpf;
struct lock_watcher;

/* The arguments must outlive the result. */
struct lock_watcher *lock_watcher_create(struct capture_bpf *skeleton, const struct code_view *code,
                                         struct stack_table *stack_table, const struct limits *limits);
void lock_watcher_destroy(struct lock_watcher *watcher);

/* Takes a RECORD_LOCK_WAIT, RECORD_HOLD or RECORD_OWNER, which waits for a drain so that its stacks have
 * come. */
void lock_watcher_add_record(struct lock_watcher *watcher, const struct record *record);
bool lock_watcher_is_crowded(const struct lock_watcher *watcher);

/* At each drain, for the waits up to then that no release has ended. If there are any, the ring must
 * be emptied before the next call. */
bool lock_watcher_find_owners(struct lock_watcher *watcher, int64_t until_ns, bool *has_waiters,
                              GError **error);

/* Once that is done, for the owners that ran as their stacks were read. Many only woke for a moment. If there
 * are any, the ring must be emptied again. */
bool lock_watcher_look_again(struct lock_watcher *watcher, bool *has_looked, GError **error);

/* Gives the builder the waits up to that time. */
void lock_watcher_settle(struct lock_watcher *watcher, struct profile_builder *builder, int64_t until_ns,
                         bool ends_window);
