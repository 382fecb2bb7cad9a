/* The BPF programs and their maps: loading those that a choice of events needs, and attaching them to
 * tracepoints and uprobes. Those that perf events run are attached by capture/rings/cpus.h. */
#pragma once

#include "capture/load/event_source.h"
#include "capture/load/walkers.h"

/* The vDSO's number among the files, and the levels of its table, are part of the programs' settings. */
#define VDSO_FILE_NUMBER 1

struct bpf_program;
struct capture_bpf;
struct programs;

/* `event_set` must outlive the result. */
struct programs *programs_load(const struct machine *machine, const struct event_set *event_set,
                               const struct capture_options *options, const struct limits *limits,
                               GError **error);
void programs_destroy(struct programs *programs);
DEFINE_AUTO(programs, programs_destroy)

struct capture_bpf *programs_skeleton(const struct programs *programs);
struct bpf_program *programs_find(const struct programs *programs, const char *name);
struct walkers *programs_walkers(const struct programs *programs);
bool programs_use(const struct programs *programs, enum kernel_feature feature);

bool programs_any_dear(const struct programs *programs);
/* Attaches what these events need and detaches the rest, but for those that stay. */
bool programs_attach(struct programs *programs, uint64_t events, GError **error);

/* Runs a task iterator, and gives all that it wrote. */
GByteArray *programs_iterate(const struct bpf_program *program, GError **error);
/* Runs the sources' iterators for the events that are about to start, and for those about to end for good. */
bool programs_prepare(const struct programs *programs, uint64_t starting, uint64_t ending, GError **error);

/* A kernel_describer, as in symbolize/kernel.h. */
const char *programs_describe_address(uint64_t address, void *programs);

/* How often the kernel has skipped this event's programs with that trait, because they were running already.
 */
uint64_t programs_skipped_runs(const struct programs *programs, enum event_code code,
                               enum program_trait trait);
const char *programs_event_name(const struct programs *programs, enum event_code code);

/* Of these events' own programs; with none, of those that every recording has. */
uint64_t programs_run_ns(const struct programs *programs, uint64_t events);
/* Without the unwind tables' nodes, which are in their own pool. */
int64_t programs_map_bytes(const struct programs *programs);
