/* The perf events of each CPU: its reports of processes, and those that run BPF programs. They are opened
 * again for a CPU that has been offline. Safe from any thread. */
#pragma once

#include "capture/load/programs.h"
#include "capture/rings/inbox.h"

struct cpus;

/* Starts the reports of processes. The first two must outlive the result. */
struct cpus *cpus_create(const struct programs *programs, struct inbox *inbox, const struct limits *limits,
                         bool eager, GError **error);
void cpus_destroy(struct cpus *cpus);

/* Makes these events, and no others, fire. The timer's period is the one in the programs' controls. */
bool cpus_attach(struct cpus *cpus, uint64_t events, unsigned counter_frequency_hz, GError **error);

/* Catches up with CPUs that have come online. True if there were any, whose reports were then missed. */
bool cpus_refresh(struct cpus *cpus);

/* How often the kernel has fired the event's triggers that are occurrences, in any task. */
uint64_t cpus_count_occurrences(struct cpus *cpus, enum event_code event);

int64_t cpus_buffer_bytes(const struct cpus *cpus);
