/* The labels that a program puts on its own tasks, which are Go's pprof labels.
 *
 * They are part of a user stack, so that they stay with a wait or an I/O that is counted later. Its last
 * words are then of the kind WORD_LABEL. Each is the ID of a description whose first two pieces are a key and
 * a value, or says why some are missing. */
#pragma once

#include "include/capture_types.h"

#define TASK_MAX_LABELS 16
#define TASK_LABEL_KEY_BYTES 64
#define TASK_LABEL_VALUE_BYTES 128
/* How many different ones a process may bring in ten minutes. */
#define TASK_KEYS_PER_PROCESS 64
#define TASK_VALUES_PER_KEY 256
#define TASK_SETS_PER_PROCESS 1024 /* and as many again that have lost values */

/* A label's facts. */
enum label_cut {
    LABEL_KEY_IS_CUT = 1,
    LABEL_VALUE_IS_CUT = 2,
};

/* A sample is marked with the last of these that holds for it. */
enum label_loss {
    LABELS_WHOLE,
    LABELS_TOO_LONG,
    LABELS_TOO_VARIED,
    LABELS_TOO_MANY,
    LABELS_UNREAD,
    LABEL_LOSSES,
};

/* As the value of the label `labels_lost`. */
static inline const char *label_loss_name(enum label_loss loss)
{
    static const char *const names[LABEL_LOSSES] = {"", "too_long", "too_varied", "too_many", "unread"};
    return names[loss];
}

#define LABEL_LOSS_BITS 8

/* `address` is of what could not be read, or 0. */
static inline __u64 word_label_loss(__u64 loss, __u64 address)
{
    return word_make(WORD_LABEL, address << LABEL_LOSS_BITS | loss);
}

static inline int word_is_label_loss(__u64 word)
{
    return !(word & STACK_FIRST_HASH);
}
