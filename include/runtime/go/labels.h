/* Steps through a goroutine's pprof labels, in BPF and in user space. Through Go 1.23 they are a map of
 * strings, and later a slice of pairs. Neither changes once a goroutine has it. */
#pragma once

#include <stdbool.h>

#include "include/task_labels.h"

#define GO_LABELS_INLINE static inline __attribute__((always_inline, unused))

/* The including file defines this, which copies the target's memory. */
GO_LABELS_INLINE bool go_labels_copy(void *reader, __u64 address, void *buffer, __u32 size);

/* A map's bucket has a byte of hash for each of its slots, their keys, their values, and a further bucket. */
enum {
    GO_BUCKET_SLOTS = 8,
    GO_STRING_BYTES = 16,
    GO_BUCKET_KEYS = GO_BUCKET_SLOTS,
    GO_BUCKET_VALUES = GO_BUCKET_KEYS + GO_BUCKET_SLOTS * GO_STRING_BYTES,
    GO_BUCKET_OVERFLOW = GO_BUCKET_VALUES + GO_BUCKET_SLOTS * GO_STRING_BYTES,
    GO_BUCKET_BYTES = GO_BUCKET_OVERFLOW + 8,
    GO_LEAST_HASH = 5, /* lower ones mark empty slots */
    /* A map is at least a third full, so this many calls of go_labels_next find all that are kept. */
    GO_LABEL_STEPS = 6 * TASK_MAX_LABELS,
};

struct go_string {
    __u64 address;
    __u64 size;
};

struct go_label_cursor {
    __u64 left;  /* labels that have not been given yet */
    __u64 place; /* of the next pair, or of the bucket in hand */
    __u64 next_bucket;
    __u64 buckets_end; /* 0 for a slice */
    __u64 slot;
    struct go_string key, value;
};

/* `labels` is what the goroutine holds. */
GO_LABELS_INLINE bool go_labels_begin(struct go_label_cursor *cursor, void *reader, __u64 labels,
                                      bool is_slice)
{
    __u64 head[3] = {0};
    *cursor = (struct go_label_cursor){0};
    if (!go_labels_copy(reader, labels, head, is_slice ? 16 : 8))
        return false;
    if (is_slice) {
        cursor->place = head[0];
        cursor->left = head[1];
        return true;
    }
    if (head[0] && !go_labels_copy(reader, head[0], head, sizeof(head)))
        return false;
    cursor->left = head[0];
    cursor->place = head[2];
    cursor->next_bucket = head[2] + GO_BUCKET_BYTES;
    cursor->buckets_end = head[2] + ((__u64)GO_BUCKET_BYTES << (head[1] >> 8 & 31));
    return true;
}

enum go_label_step {
    GO_LABEL_FOUND, /* it is in the cursor */
    GO_LABEL_NOT_YET,
    GO_LABELS_END,
    GO_LABELS_UNREADABLE,
};

GO_LABELS_INLINE enum go_label_step go_labels_take(struct go_label_cursor *cursor, void *reader, __u64 key,
                                                   __u64 value)
{
    cursor->left--;
    return go_labels_copy(reader, key, &cursor->key, GO_STRING_BYTES) &&
                   go_labels_copy(reader, value, &cursor->value, GO_STRING_BYTES)
               ? GO_LABEL_FOUND
               : GO_LABELS_UNREADABLE;
}

GO_LABELS_INLINE enum go_label_step go_labels_leave_bucket(struct go_label_cursor *cursor, void *reader)
{
    cursor->slot = 0;
    if (!go_labels_copy(reader, cursor->place + GO_BUCKET_OVERFLOW, &cursor->place, sizeof(cursor->place)))
        return GO_LABELS_UNREADABLE;
    if (cursor->place)
        return GO_LABEL_NOT_YET;
    cursor->place = cursor->next_bucket;
    cursor->next_bucket += GO_BUCKET_BYTES;
    return cursor->place < cursor->buckets_end ? GO_LABEL_NOT_YET : GO_LABELS_END;
}

/* Some are left at the end if a large map was still growing, and had them in its old buckets. */
GO_LABELS_INLINE enum go_label_step go_labels_next(struct go_label_cursor *cursor, void *reader)
{
    if (!cursor->left)
        return GO_LABELS_END;
    if (cursor->buckets_end && cursor->slot == GO_BUCKET_SLOTS)
        return go_labels_leave_bucket(cursor, reader);
    __u64 slot = cursor->slot++;
    __u64 key = cursor->place + slot * 2 * GO_STRING_BYTES, value = key + GO_STRING_BYTES;
    if (cursor->buckets_end) {
        __u8 hash = 0;
        if (!go_labels_copy(reader, cursor->place + slot, &hash, sizeof(hash)))
            return GO_LABELS_UNREADABLE;
        if (hash < GO_LEAST_HASH)
            return GO_LABEL_NOT_YET;
        key = cursor->place + GO_BUCKET_KEYS + slot * GO_STRING_BYTES;
        value = key + GO_BUCKET_VALUES - GO_BUCKET_KEYS;
    }
    return go_labels_take(cursor, reader, key, value);
}
