/* Readings: samples that a runtime keeps or counts itself, and that are read from its process from time to
 * time. They need no probe. */
#pragma once

#include "include/events.h"
#include "profile/model/profile.h"

struct reading {
    enum event_code event;
    stack_id stack;     /* in the request's profile */
    const char *thread; /* or NULL for the whole process */
    int64_t values[MEASURE_KINDS];
    /* If not 0, it adds nothing to its event, but is one occurrence that began then, for the list of the
     * longest. */
    int64_t single_start_ns;
};

struct reading_request {
    uint64_t events;     /* EVENT_BIT of each that is wanted */
    uint64_t probed;     /* those for which the process has probes */
    uint64_t process_id; /* as the programs know it */
    bool is_new;      /* the process began after the recording, so all that it has counted belongs to that */
    bool ends_window; /* a level is given only then */
    bool is_last;
    struct profile *profile;
    void (*take)(const struct reading *reading, void *data);
    void *data;
};

/* For a stack that is no code. A NULL name is left out. */
static inline stack_id reading_marker_stack(struct profile *profile, const char *first, const char *second,
                                            const char *third)
{
    const char *const names[] = {first, second, third};
    frame_id frames[3];
    size_t depth = 0;
    for (size_t i = 0; i < 3; i++) {
        if (names[i])
            frames[depth++] = profile_add_named_frame(profile, names[i], FRAME_MARKER);
    }
    return profile_add_stack(profile, frames, depth);
}
