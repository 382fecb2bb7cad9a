/* Keeps the probes of the event sources (see find_sites) in the target's processes, and in no others. A file
 * is searched once. Each function does nothing if no chosen event places probes. */
#pragma once

#include "capture/load/programs.h"
#include "capture/tables/code_view.h"

struct placer;

/* The arguments must outlive the result. `events` are as event_sources_probed gives them. */
struct placer *placer_create(const struct capture_target *target, uint64_t events,
                             const struct programs *programs, const struct code_view *code);
void placer_destroy(struct placer *placer);

bool placer_is_needed(const struct placer *placer);

/* For a file that the process may come to map. Accepts NULL for it. */
void placer_expect_file(struct placer *placer, struct process *process, struct code_file *file);
/* For all that a watched process has mapped. */
void placer_add_process(struct placer *placer, struct process *process);
void placer_add_mapping(struct placer *placer, struct process *process, const struct mapping_report *report);
void placer_remove_process(struct placer *placer, pid_t pid);

/* What is placed from now on comes late, and the user is told. */
void placer_start(struct placer *placer);
/* The kernel's reports of some forks, mappings and exits are missing. */
void placer_reports_lost(struct placer *placer);
/* From time to time: makes up for those, and finds who has joined or left a cgroup. */
void placer_look(struct placer *placer);
/* Takes out all probes, for good. */
void placer_stop(struct placer *placer);

/* The events for which the process has probes; EVENT_BIT of each. */
uint64_t placer_events_in(const struct placer *placer, pid_t pid);
/* Those for which any process has had them. */
uint64_t placer_events_placed(const struct placer *placer);
