#include "runtime/go/record.h"

#include "profile/model/profile.h"

/* These are the same in every release. */
enum {
    STACK_LOW = 0,
    STACK_HIGH = 8,
    THREAD = 48,
    SAVED_SP = 56,
    SAVED_PC = 64,
    BEING_SCANNED = 0x1000, /* in the status: the collector is reading its stack */
};

enum {
    NS_PER_READ = 6000,
    BYTES_PER_NS = 2,
};

static uint64_t field(const uint8_t *bytes, size_t offset, size_t width)
{
    struct reader reader = reader_over(bytes, GO_RECORD_BYTES);
    reader_seek(&reader, offset);
    return reader_le(&reader, width);
}

struct go_record go_record_parse(const struct go_release *release, const uint8_t bytes[GO_RECORD_BYTES])
{
    uint64_t system_call_sp = field(bytes, release->system_call_sp, 8);
    return (struct go_record){
        .stack_low = field(bytes, STACK_LOW, 8),
        .stack_high = field(bytes, STACK_HIGH, 8),
        .top_sp = field(bytes, release->top_sp, 8),
        .thread = field(bytes, THREAD, 8),
        .sp = system_call_sp ? system_call_sp : field(bytes, SAVED_SP, 8),
        .pc = field(bytes, system_call_sp ? release->system_call_sp + 8 : SAVED_PC, 8),
        .link = system_call_sp ? 0 : field(bytes, release->saved_link, 8),
        .id = field(bytes, release->id, 8),
        .start_pc = field(bytes, release->start_pc, 8),
        .labels = field(bytes, release->labels, 8),
        .status = (uint32_t)field(bytes, release->status, 4) & ~BEING_SCANNED,
        .wait_reason = (uint16_t)field(bytes, release->wait_reason, 1),
        .stops = (uint16_t)field(bytes, release->stops, 1),
    };
}

const char *go_record_state(const struct go_record *record)
{
    static const char *const states[] = {
        [GO_RUNNABLE] = TASK_STATE_RUNNABLE,
        [GO_RUNNING] = "running",
        [GO_IN_SYSTEM_CALL] = "syscall",
        [GO_WAITING] = "waiting",
        [GO_COPYING_STACK] = "running",
        [GO_PREEMPTED] = TASK_STATE_RUNNABLE,
        [GO_LEAKED] = "leaked",
    };
    return record->status < G_N_ELEMENTS(states) ? states[record->status] : NULL;
}

void go_process_charge(struct go_process *process, size_t reads, size_t bytes)
{
    process->cost_ns += (int64_t)(reads * NS_PER_READ + bytes / BYTES_PER_NS);
}

bool go_process_read(struct go_process *process, uint64_t address, void *buffer, size_t size)
{
    go_process_charge(process, 1, size);
    return process_memory_read(process->memory, address, buffer, size);
}

bool go_process_read_record(struct go_process *process, uint64_t address, struct go_record *record)
{
    uint8_t bytes[GO_RECORD_BYTES];
    if (!go_process_read(process, address, bytes, sizeof(bytes)))
        return false;
    *record = go_record_parse(process->program.release, bytes);
    return true;
}
