/* What each ID in the counts stands for. The programs send it once, and it is kept for as long as it is used.
 */
#pragma once

#include "capture/drain/inbox.h"
#include "capture/stacks/namer.h"
#include "process/container.h"

struct known_item {
    __u64 id;
    int64_t used_ns;
    enum record_kind kind;
    bool marked; /* the programs may still take it as sent */
    /* Of a kernel stack's innermost frames: how many are the tracing machinery, and how many an interrupt's
     * handler and all that it called; 0 if it was in none. */
    uint8_t tracing_depth;
    uint8_t interrupt_depth;
    uint32_t depth;
    union {
        __u64 thread_name; /* of a user stack: an enum stack_thread_name or an ID */
        char *text;        /* of a thread's name; may be NULL */
        struct waker waker;
        struct peer peer;
        struct placement placement;
    };
    frame_id frames[]; /* in the namer's dictionary, innermost first */
};

struct known;

/* `marks_fd` is the programs' map of the IDs that they have sent. */
struct known *known_create(const struct code_view *code, struct namer *namer, int marks_fd,
                           const struct limits *limits);
void known_destroy(struct known *known);

/* Takes a stack, a raw stack, a waker, a peer, a thread's name or a set of cgroups. */
void known_add_record(struct known *known, const struct record *record);
/* Loads the table that a raw stack lacked, which ends the need for more of them. */
void known_answer_raw_stack(struct known *known, const struct record *record);
void known_add_copy(struct known *known, uint64_t id, const struct stack_copy *copy);

/* Counts as a use. NULL if there is no such item of that kind. */
const struct known_item *known_find(struct known *known, uint64_t id, enum record_kind kind);

/* Forgets what has gone unused; sooner when there is too much. Call after each window. */
void known_sweep(struct known *known);
/* If the namer's dictionary has grown much, replaces it by one with only the frames still in use. */
void known_shrink_dictionary(struct known *known);
