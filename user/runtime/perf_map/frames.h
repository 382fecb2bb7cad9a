/* Names for generated code, from perf maps. A map may be written only at exit, so such a frame stands in for
 * its name until the profile is taken. Code that has taken the address of other code is named sooner, by the
 * time of its samples. */
#pragma once

#include "runtime/runtimes.h"

struct perf_map_frames;

/* Unless `continuous`, a process that turns out to have no map gets a notice that says how to make one. */
struct perf_map_frames *perf_map_frames_create(struct runtimes *runtimes, bool continuous);
void perf_map_frames_destroy(struct perf_map_frames *perf_map_frames);

/* `name` is what the frame will be called if no map names it. */
frame_id perf_map_frames_stand_in(struct perf_map_frames *perf_map_frames, struct process *process,
                                  uint64_t address, int64_t time_ns, const char *name,
                                  struct profile *profile);
bool perf_map_frames_has_stand_ins(const struct perf_map_frames *perf_map_frames);
void perf_map_frames_forget_process(struct perf_map_frames *perf_map_frames, struct process *process);

/* When perf_map_frames_look is due, on the monotonic clock. */
int64_t perf_map_frames_next_look_ns(const struct perf_map_frames *perf_map_frames);
/* Reads what has been added to the maps. True if other code has taken a sampled address. Its stacks can have
 * the old ones' IDs, so the counts must then be drained, and assembled before the next look. */
bool perf_map_frames_look(struct perf_map_frames *perf_map_frames);
/* `frames` are those of a sample from that time, outermost first. Replaces the stand-ins for such code. */
void perf_map_frames_name_reused(struct perf_map_frames *perf_map_frames, struct profile *profile,
                                 GArray *frames, int64_t time_ns);

/* Takes over the profile, and gives it back with its stand-ins named. */
struct profile *perf_map_frames_name_frames(struct perf_map_frames *perf_map_frames, struct profile *profile);
