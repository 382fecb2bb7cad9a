/* The runtime's record of one goroutine, its g, and counted reads of the process that holds it. */
#pragma once

#include "base/clock.h"
#include "object/object_go.h"
#include "process/memory.h"

/* No field that is read lies beyond this. */
#define GO_RECORD_BYTES 368

enum go_status {
    GO_RUNNABLE = 1,
    GO_RUNNING = 2,
    GO_IN_SYSTEM_CALL = 3, /* or in C */
    GO_WAITING = 4,
    GO_COPYING_STACK = 8,
    GO_PREEMPTED = 9,
    GO_LEAKED = 10,
};

/* Compared as bytes, so it has no padding. */
struct go_record {
    uint64_t stack_low, stack_high;
    uint64_t top_sp; /* in the frame of goexit */
    uint64_t thread;
    uint64_t sp, pc, link; /* where it stopped; stale while it runs */
    uint64_t id;
    uint64_t start_pc;
    uint64_t labels;
    uint32_t status; /* enum go_status, or that of one which has ended */
    uint16_t wait_reason;
    uint16_t stops;
};

struct go_record go_record_parse(const struct go_release *release, const uint8_t bytes[GO_RECORD_BYTES]);
/* As the label `state`; NULL for one that has ended or not begun. */
const char *go_record_state(const struct go_record *record);

struct go_process {
    struct go_program program;
    struct process_memory *memory;
    uint64_t bias; /* what the dynamic linker added to the program's addresses */
    int64_t
        cost_ns; /* of the reads so far, by their number and size, so that it is the same on a busy machine */
};

/* A sound program comes nowhere near this in one look, and a forged one must not hold up all the others. */
static inline bool go_process_is_too_dear(const struct go_process *process)
{
    return process->cost_ns > 400 * NS_PER_MS;
}

bool go_process_read(struct go_process *process, uint64_t address, void *buffer, size_t size);
bool go_process_read_record(struct go_process *process, uint64_t address, struct go_record *record);
void go_process_charge(struct go_process *process, size_t reads, size_t bytes);
