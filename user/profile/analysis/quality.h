/* How far an event's stacks can be trusted. Shares are from 0 to 1, weighted by the event's default measure,
 * and are 1 when there is nothing to judge. */
#pragma once

#include "profile/views/selection.h"

struct quality {
    int64_t lost;        /* occurrences, of every cause */
    double whole_stacks; /* without [incomplete], [truncated] or [lost] before any waker's frames */
    double incomplete_stacks;
    double truncated_stacks; /* the rest are lost */
    double named_frames;     /* of the frames that are code */
};

struct quality quality_of(const struct profile *profile, const struct selection *selection);

/* A frame of the file that holds most of the unnamed frames of an event, or else the outermost frames of its
 * stacks that are incomplete; NULL if those are generated code. It has no module if no mapping was known. */
const struct frame *quality_culprit(const struct profile *profile, event_id event, bool unnamed);
