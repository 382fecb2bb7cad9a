/* What each ID in the counts stands for. The programs send it once, and it is kept for as long as it is used.
 */
#pragma once

#include "capture/rings/inbox.h"
#include "capture/stacks/namer.h"
#include "process/container.h"

struct stack_entry {
    __u64 id;
    int64_t used_ns;
    enum record_kind kind;
    bool marked;         /* the programs may still take it as sent */
    bool is_provisional; /* it lacks names for now, and is named anew if it comes in a later window */
    /* Of a kernel stack's innermost frames: how many are the tracing machinery, and how many an interrupt's
     * handler and all that it called; 0 if it was in none. */
    uint8_t tracing_depth;
    uint8_t interrupt_depth;
    bool is_incomplete;
    uint8_t stop_reason; /* enum stop_reason, if so */
    bool was_sampled;    /* in this window */
    uint8_t file_count;  /* their numbers follow the frames */
    uint32_t depth;
    uint32_t charged_bytes;
    label_set_id labels; /* of a user stack's task, in the namer's dictionary */
    union {
        __u64 thread_name; /* of a user stack: an enum stack_thread_name or an ID */
        char *text;        /* of a thread's name; may be NULL */
        GBytes *bytes;     /* a packed description, which may be NULL, or a raw stack's heap frames */
        struct waker waker;
        struct peer peer;
        struct placement placement;
    };
    frame_id frames[]; /* in the namer's dictionary, innermost first; a waker's is its thread's marker */
};

struct stack_table;

/* `marks_fd` is the programs' map of the IDs that they have sent. */
struct stack_table *stack_table_create(const struct code_view *code, struct namer *namer, int marks_fd,
                                       const struct limits *limits);
void stack_table_destroy(struct stack_table *stack_table);

/* Takes a stack, a raw stack, a waker, a peer, a thread's name, a set of cgroups, or what an interpreter's
 * frames need. */
void stack_table_add_record(struct stack_table *stack_table, const struct record *record);
/* Whether the record is a raw stack that has overtaken its heap frames, which come through the other ring. */
bool stack_table_is_early(const struct stack_table *stack_table, const struct record *record);
/* Loads the table that a raw stack lacked, which ends the need for more of them. */
void stack_table_answer_raw_stack(struct stack_table *stack_table, const struct record *record);
void stack_table_add_copy(struct stack_table *stack_table, uint64_t id, const struct stack_copy *copy);
/* For a task that has been read from outside. Returns its ID. */
uint64_t stack_table_add_task(struct stack_table *stack_table, struct process *process,
                              struct walked_stack stack);

/* Counts as a use. NULL if there is no such item of that kind. */
const struct stack_entry *stack_table_find(struct stack_table *stack_table, uint64_t id,
                                           enum record_kind kind);

/* What its runtime calls the thread, until the next call; or NULL. `stack` is its user stack, or NULL. */
const char *stack_table_thread_name(struct stack_table *stack_table, struct process *process,
                                    const struct stack_entry *stack, struct sampled_thread thread);

/* The programs have walked that user stack again, so its files' tables are in use. Returns its depth the
 * first time in a window, and otherwise 0. */
size_t stack_table_note_sample(struct stack_table *stack_table, uint64_t id);
/* Whether an item that cannot be found may have been turned away for want of memory. */
bool stack_table_has_refused(const struct stack_table *stack_table);

/* Forgets what has gone unused; sooner when there is too much. Call after each window. */
void stack_table_sweep(struct stack_table *stack_table);
/* If the namer's dictionary has grown much, replaces it by one with only the frames still in use. */
void stack_table_shrink_dictionary(struct stack_table *stack_table);
