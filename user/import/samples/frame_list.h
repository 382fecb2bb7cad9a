/* Collects the frames of one stack, up to the depth limit. */
#pragma once

#include "profile/model/profile.h"

enum {
    IMPORT_MAX_DEPTH = 1 << 16
};

struct frame_list {
    size_t depth;
    frame_id frames[IMPORT_MAX_DEPTH];
};

/* Free with g_free. Only the part in use takes memory. */
static inline struct frame_list *frame_list_create(void)
{
    struct frame_list *list = g_new(struct frame_list, 1);
    list->depth = 0;
    return list;
}

static inline bool frame_list_append(struct frame_list *list, const frame_id *frames, size_t count,
                                     GError **error)
{
    if (count > IMPORT_MAX_DEPTH - list->depth)
        return fail(error, "a stack is deeper than the limit of %d frames", IMPORT_MAX_DEPTH);
    for (size_t i = 0; i < count; i++)
        list->frames[list->depth++] = frames[i];
    return true;
}

static inline bool frame_list_add(struct frame_list *list, frame_id frame, GError **error)
{
    return frame_list_append(list, &frame, 1, error);
}

/* Reverses the frames from `first` on. */
static inline void frame_list_reverse(struct frame_list *list, size_t first)
{
    for (size_t last = list->depth; first + 1 < last; first++, last--) {
        frame_id frame = list->frames[first];
        list->frames[first] = list->frames[last - 1];
        list->frames[last - 1] = frame;
    }
}

/* The stack of frames that were collected innermost first. Empties the list. */
static inline stack_id frame_list_take_reversed(struct frame_list *list, struct profile *profile)
{
    frame_list_reverse(list, 0);
    stack_id stack = profile_add_stack(profile, list->frames, list->depth);
    list->depth = 0;
    return stack;
}
