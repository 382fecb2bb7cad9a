/* Names for generated code, from perf maps. A map may be written only at exit, so such a frame stands in for
 * its name until the profile is taken. */
#pragma once

#include "capture/java.h"

struct generated;

/* With `advises`, a process that turns out to have no map gets a notice that says how to make one. */
struct generated *generated_create(struct java *java, bool advises);
void generated_destroy(struct generated *generated);

/* `name` is what the frame will be called if no map names it. */
frame_id generated_stand_in(struct generated *generated, struct process *process, uint64_t address,
                            const char *name, struct profile *profile);
bool generated_has_stand_ins(const struct generated *generated);
void generated_forget_process(struct generated *generated, struct process *process);

/* Takes over the profile, and gives it back with its stand-ins named. */
struct profile *generated_name_frames(struct generated *generated, struct profile *profile);
