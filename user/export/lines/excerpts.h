/* The parts of source files that lie around the lines of a profile. Files and lines are added, read at once,
 * and then looked up. */
#pragma once

#include "profile/model/profile.h"

/* How many lines are shown before and after one that has samples. */
#define EXCERPT_CONTEXT_LINES 3

struct excerpt_line {
    uint32_t number;
    char *text; /* printable */
};

struct excerpt {
    char *file; /* as the profile has it */
    /* After excerpts_read with a folder, either these two are set, or `problem` is. */
    char *found;   /* its place in the folder */
    GArray *lines; /* struct excerpt_line, in order */
    /* The rest of a sentence that begins with the file's name. */
    const char *problem; /* why it has no text */
    const char *doubt;   /* why its text may not be the one that ran */
    bool is_absent;      /* the problem is that no folder has it */
};

struct excerpts;

struct excerpts *excerpts_create(void);
void excerpts_destroy(struct excerpts *excerpts);
DEFINE_AUTO(excerpts, excerpts_destroy)

/* Returns the file's number. They count from 0. `line` may be 0 and `function` NULL. */
uint32_t excerpts_add(struct excerpts *excerpts, const char *file, uint32_t line, const char *function);

/* `folders` may be NULL. The profile gives the time after which a change to a file is a doubt. */
void excerpts_read(struct excerpts *excerpts, char *const *folders, const struct profile *profile);

uint32_t excerpts_count(const struct excerpts *excerpts);
const struct excerpt *excerpts_at(const struct excerpts *excerpts, uint32_t number);
/* NULL if there is no text for that line. */
const char *excerpt_text(const struct excerpt *excerpt, uint32_t line);
