/* Decides where the probes go in one program or library. */
#pragma once

#include "capture/load/call_probes.h"
#include "profile/model/profile.h"
#include "timing/names.h"

struct probe_plan;

/* Takes over `fd`. Named functions get a frame in the profile, and a number, which is their index in
 * `functions` (frame_id). NULL for anything but a 64-bit ELF file. */
struct probe_plan *probe_plan_create(int fd, const char *path, int root_fd, GPtrArray *names,
                                     struct profile *profile, GArray *functions);
void probe_plan_destroy(struct probe_plan *plan);

struct object_file *probe_plan_object(const struct probe_plan *plan);
bool probe_plan_has_functions(const struct probe_plan *plan);
/* Whether the file holds code that walks or moves stacks, which return probes would break. */
bool probe_plan_reads_stacks(const struct probe_plan *plan);

/* The probes (struct call_probe) for the named functions, and for exceptions that pass through any. Marks the
 * names as matched, or gives them an obstacle. */
GArray *probe_plan_probes(struct probe_plan *plan, bool may_divert_returns);

/* Offers the file's functions to the names that are not matched. */
void probe_plan_suggest(struct probe_plan *plan);
