/* Reads recordings and other tools' files into a profile. Formats are told by content, and any may be
 * gzipped. What was skipped or left out is said in notices. Error messages name the input. */
#pragma once

#include "import/source/source.h"
#include "profile/model/profile.h"

struct import_options {
    /* What -e asked for, or NULL. Every event is read all the same, but folded text, which does not say
     * what it counts, is taken to be this event rather than cpu; and an event that the file itself calls so
     * (cpu-clock, sched:sched_switch) keeps that name. */
    const char *event;
    /* A thread dump whose names go to the samples with those thread IDs, or NULL. */
    const char *thread_dump;
    /* Cuts inputs whose samples carry their time into short windows, so that a range can be chosen. */
    bool by_time;
};

/* Reads and merges the files. `paths` ends with NULL and may hold "-"; `options` may be NULL. An input with
 * no samples is an error unless it is a recording, and so are inputs whose units cannot be added. */
struct profile *import_files(const char *const *paths, const struct import_options *options, GError **error);

/* The same for one source, such as a member of an archive. */
struct profile *import_source(struct source *source, const struct import_options *options, GError **error);
