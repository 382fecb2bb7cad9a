/* All event sources as one object, so that they share their maps and the kernel's BTF is read once. The
 * loader switches off the programs that a recording does not need. */
// NOLINTBEGIN(bugprone-suspicious-include)
#include "bpf/events/cpu.bpf.c"
#include "bpf/events/disk.bpf.c"
#include "bpf/events/faults.bpf.c"
#include "bpf/events/jvm.bpf.c"
#include "bpf/events/lifecycle.bpf.c"
#include "bpf/events/malloc.bpf.c"
#include "bpf/events/probes.bpf.c"
#include "bpf/events/readings.bpf.c"
#include "bpf/events/scheduler/owners.bpf.c"
#include "bpf/events/scheduler/scheduler.bpf.c"
#include "bpf/events/scheduler/sleepers.bpf.c"
#include "bpf/events/tasks.bpf.c"
#include "bpf/events/tcp.bpf.c"
#include "bpf/record/loader_requests.bpf.c"
#include "bpf/record/walkers.bpf.c"
// NOLINTEND(bugprone-suspicious-include)

char LICENSE[] SEC("license") = "Dual BSD/GPL";
