/* The names that -m gives, what became of each, and what to suggest for one that matches nothing. */
#pragma once

#include "profile/model/profile.h"

enum {
    NAME_SUGGESTIONS = 3
};

struct timed_name {
    char *text; /* as given */
    char *file; /* of FILE:FUNCTION, else NULL */
    const char *glob;
    bool may_be_java;
    bool matched;
    char *obstacle;    /* why something that it names cannot be timed */
    GArray *functions; /* frame_id: the native ones that it names */
    struct {
        char *text;
        unsigned distance;
    } nearest[NAME_SUGGESTIONS];
};

/* An array of struct timed_name. */
GPtrArray *timed_names_parse(char *const *texts, GError **error);

/* Whether its FILE, if it has one, is this path or the start of this path's name: libc for libc.so.6. */
bool timed_name_allows_file(const struct timed_name *name, const char *path);

/* Offers the name of something that exists. */
void timed_name_consider(struct timed_name *name, const char *candidate);

/* The same for a class, given with its final dot, whose methods are not known. */
void timed_name_consider_class(struct timed_name *name, const char *candidate);

/* Whether a function or a method that it names ends some stack of the profile. */
bool timed_name_was_called(const struct timed_name *name, const struct profile *profile);

/* Fails unless it is matched. */
bool timed_name_check(const struct timed_name *name, GError **error);
