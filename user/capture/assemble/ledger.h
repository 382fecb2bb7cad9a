/* The sampled blocks that have not been freed, from which `inuse` is read at the end of each window. A
 * runtime that keeps such a list itself needs no ledger: it gives its own level for each window, beside this
 * one. */
#pragma once

#include "capture/assemble/profile_builder.h"
#include "capture/rings/inbox.h"

struct capture_bpf;
struct ledger;

/* The arguments must outlive the result. */
struct ledger *ledger_create(const struct capture_bpf *skeleton, struct process_table *processes,
                             struct memory_pool *pool);
void ledger_destroy(struct ledger *ledger);

/* A RECORD_BLOCK or a RECORD_FREED, which waits for one of the next two. */
void ledger_add_record(struct ledger *ledger, const struct record *record);
/* Enters what happened until then. No window may end earlier afterwards. */
void ledger_advance(struct ledger *ledger, int64_t time_ns);
/* To be called several times a second: a process's blocks stay for a second from when it was last seen. */
void ledger_note_ends(struct ledger *ledger);
/* Adds what was in use at that time. */
void ledger_report(struct ledger *ledger, int64_t time_ns, struct profile_builder *builder);
