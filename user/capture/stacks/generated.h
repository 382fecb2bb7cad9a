/* Names for generated code, from perf maps. A map may be written only at exit, so such a frame stands in for
 * its name until the profile is taken. Code that has taken the address of other code is named sooner, by the
 * time of its samples. */
#pragma once

#include "capture/tables/java.h"

struct generated;

/* Unless `continuous`, a process that turns out to have no map gets a notice that says how to make one. */
struct generated *generated_create(struct java *java, bool continuous);
void generated_destroy(struct generated *generated);

/* `name` is what the frame will be called if no map names it. */
frame_id generated_stand_in(struct generated *generated, struct process *process, uint64_t address,
                            int64_t time_ns, const char *name, struct profile *profile);
bool generated_has_stand_ins(const struct generated *generated);
void generated_forget_process(struct generated *generated, struct process *process);

/* When generated_look is due, on the monotonic clock. */
int64_t generated_next_look_ns(const struct generated *generated);
/* Reads what has been added to the maps. True if other code has taken a sampled address. Its stacks can have
 * the old ones' IDs, so the counts must then be cut, and assembled before the next look. */
bool generated_look(struct generated *generated);
/* `frames` are those of a sample from that time, outermost first. Replaces the stand-ins for such code. */
void generated_name_reused(struct generated *generated, struct profile *profile, GArray *frames,
                           int64_t time_ns);

/* Takes over the profile, and gives it back with its stand-ins named. */
struct profile *generated_name_frames(struct generated *generated, struct profile *profile);
