/* How a window's samples are laid out in folded files: which labels lead each stack, and which split them. */
#pragma once

#include "profile/model/profile.h"

/* For each window and event. The lightest values share the last. */
#define MOST_SPLIT_FILES 100

/* NULL-terminated keys; either may be NULL. */
struct file_layout {
    char **lead_keys;
    char **split_keys;
};

/* The samples of one event, shared out among files. The same profile is always split the same way. */
struct file_split {
    const struct file_layout *layout;
    const struct profile *profile;
    event_id event;
    /* Of each file, as "service=shop,zone=eu%201": only letters, digits and `_.-` stand for themselves. The
     * one name is empty if nothing splits. */
    GPtrArray *names;
    guint *file_of; /* by label set */
};

struct file_split *file_split_create(const struct file_layout *layout, const struct profile *profile,
                                     event_id event);
void file_split_destroy(struct file_split *split);
DEFINE_AUTO(file_split, file_split_destroy)

/* One file's samples, with the leading labels as frames. */
struct profile *file_split_profile(const struct file_split *split, guint file);
