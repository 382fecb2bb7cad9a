/* Adds one profile to another. */
#pragma once

#include "profile/model/profile.h"

/* Events of one name are added up, with their losses, and keep the measures that both sides have; others
 * stand side by side. Windows are kept, and samples that had none get an empty one at the start of the span.
 * Facts that differ are listed, with ", " between. Fails, changing nothing, when two events of one name count
 * different things. */
bool profile_merge(struct profile *into, const struct profile *from, GError **error);

/* A copy with other frames, as for copier_replace_frames. Stacks that become equal are added up. */
struct profile *profile_replace_frames(const struct profile *profile, const GPtrArray *replacements);

/* Says that the two events cannot be added, and names the unit of each. */
void error_set_unlike_events(GError **error, const struct event *a, const struct event *b);
