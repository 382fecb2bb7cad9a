/* The BPF programs and their maps: loading those that a choice of events needs, and attaching them to
 * tracepoints and uprobes. Those that perf events run are attached by capture/cpus.h. */
#pragma once

#include "capture/choice.h"
#include "capture/limits.h"

/* The vDSO's number among the files, and the levels of its table, are part of the programs' settings. */
#define VDSO_FILE_NUMBER 1

struct bpf_program;
struct capture_bpf;
struct programs;

/* `choice` must outlive the result. */
struct programs *programs_load(const struct machine *machine, const struct choice *choice,
                               const struct capture_options *options, const struct limits *limits,
                               GError **error);
void programs_destroy(struct programs *programs);

struct capture_bpf *programs_skeleton(const struct programs *programs);

/* Attaches what these events need and detaches the rest. */
bool programs_attach(struct programs *programs, uint64_t events, GError **error);

/* Runs a task iterator, and gives all that it wrote. */
GByteArray *programs_iterate(const struct bpf_program *program, GError **error);
/* The same for one that writes nothing. */
bool programs_visit_tasks(const struct bpf_program *program, GError **error);

/* A kernel_describer, as in symbolize/kernel.h. */
const char *programs_describe_address(uint64_t address, void *programs);

/* How often the kernel has skipped a program that counts this event because it was running already. */
uint64_t programs_skipped_runs(const struct programs *programs, enum event_code code);
const char *programs_event_name(const struct programs *programs, enum event_code code);

uint64_t programs_run_ns(const struct programs *programs);
int64_t programs_map_bytes(const struct programs *programs);
