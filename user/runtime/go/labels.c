#include "runtime/go/labels.h"

#include "include/runtime/go/labels.h"

GO_LABELS_INLINE bool go_labels_copy(void *memory, __u64 address, void *buffer, __u32 size)
{
    return process_memory_read(memory, address, buffer, size);
}

static bool add_label(const struct process_memory *memory, const struct go_label_cursor *cursor,
                      struct task_labels *labels)
{
    char key[TASK_LABEL_KEY_BYTES], value[TASK_LABEL_VALUE_BYTES];
    size_t key_size = MIN(cursor->key.size, sizeof(key)), value_size = MIN(cursor->value.size, sizeof(value));
    if (!process_memory_read(memory, cursor->key.address, key, key_size) ||
        !process_memory_read(memory, cursor->value.address, value, value_size))
        return false;
    task_labels_add(labels, reader_over(key, key_size), reader_over(value, value_size),
                    (key_size < cursor->key.size ? LABEL_KEY_IS_CUT : 0) |
                        (value_size < cursor->value.size ? LABEL_VALUE_IS_CUT : 0));
    return true;
}

void go_labels_read(const struct process_memory *memory, uint64_t address, bool is_slice,
                    struct task_labels *labels)
{
    struct go_label_cursor cursor;
    bool is_readable = go_labels_begin(&cursor, (void *)memory, address, is_slice);
    for (unsigned i = 0; is_readable && i < GO_LABEL_STEPS && labels->count < TASK_MAX_LABELS; i++) {
        enum go_label_step step = go_labels_next(&cursor, (void *)memory);
        if (step == GO_LABELS_END)
            break;
        is_readable =
            step == GO_LABEL_NOT_YET || (step == GO_LABEL_FOUND && add_label(memory, &cursor, labels));
    }
    task_labels_lose(labels, !is_readable ? LABELS_UNREAD : cursor.left ? LABELS_TOO_MANY : LABELS_WHOLE);
}
