/* faults, from the software perf events before and after each fault, with the resident memory that it added.
 *
 * The kernel does not say how many pages a fault mapped, but it adds them to the address space's counters.
 * Each counter is a shared total plus a part kept apart, by each CPU or (in Linux 6.1) by each thread, that
 * now and then spills into the total. A fault is credited with the change of its own part, and with the
 * change of the total when it was the one to spill. */
#include "bpf/kernel/cookies.h"
#include "bpf/record/accounts.h"
#include "bpf/record/thread.h"
#include "bpf/unwind/in_kernel.h"

/* File, anonymous, swapped-out and shared-memory pages. */
#define MEMORY_COUNTERS 4
#define SWAP_COUNTER 2
#define SHARED_TOTAL ((__u64)-1)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct percpu_counter {
    __s64 count;
    __s32 *counters;
};

struct mm_struct___per_cpu {
    struct percpu_counter rss_stat[MEMORY_COUNTERS];
};

struct mm_rss_stat {
    struct {
        long counter;
    } count[MEMORY_COUNTERS];
};

struct mm_struct___6_1 {
    struct mm_rss_stat rss_stat;
};

struct task_struct___6_1 {
    struct {
        int count[MEMORY_COUNTERS];
    } rss_stat;
};

struct bpf_array {
    void *pptrs[0];
};
#pragma clang attribute pop

struct memory_key {
    __u64 mm;
    __u64 cpu; /* or SHARED_TOTAL */
};

struct memory_seen {
    __s64 pages[MEMORY_COUNTERS];
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1); /* set by the loader */
    __type(key, struct memory_key);
    __type(value, struct memory_seen);
} memory_seen SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct fault_cpu);
} fault_cpus SEC(".maps");

static __always_inline bool counts_memory_by_cpu(void)
{
    return !bpf_core_type_exists(struct mm_rss_stat);
}

/* The kernel's own table of offsets is out of reach without data symbols. But a per-CPU map has a per-CPU
 * pointer to its value, and a lookup gives this CPU's copy. */
static __always_inline __u64 this_cpu_offset(void)
{
    const __u32 zero = 0;
    struct fault_cpu *cpu = bpf_map_lookup_elem(&fault_cpus, &zero);
    if (!cpu)
        return 0;
    if (!cpu->offset) {
        const void *pointers[2] = {cpu, &fault_cpus};
        __u64 addresses[2];
        bpf_probe_read_kernel(addresses, sizeof(addresses), pointers);
        cpu->offset =
            addresses[0] - read_kernel_word(addresses[1] + bpf_core_field_offset(struct bpf_array, pptrs));
    }
    return cpu->offset;
}

static __always_inline const struct percpu_counter *memory_counter(__u64 mm, __u64 counter)
{
    return (const void *)(mm + bpf_core_field_offset(struct mm_struct___per_cpu, rss_stat) +
                          counter * bpf_core_type_size(struct percpu_counter));
}

/* Inlined in a loop, the offsets that only one kind of kernel has would be computed before the test. */
__noinline __s64 shared_total(__u64 mm, __u64 counter)
{
    if (counts_memory_by_cpu())
        return BPF_CORE_READ(memory_counter(mm, counter), count);
    return (__s64)read_kernel_word(mm + bpf_core_field_offset(struct mm_struct___6_1, rss_stat) +
                                   8 * counter);
}

__noinline __s64 cpu_part(__u64 mm, __u64 counter)
{
    if (!counts_memory_by_cpu())
        return 0;
    __s32 part;
    const char *pointer = (const char *)BPF_CORE_READ(memory_counter(mm, counter), counters);
    bpf_probe_read_kernel(&part, sizeof(part), pointer + this_cpu_offset());
    return part;
}

static __always_inline __s64 thread_part(const struct task_struct *task)
{
    const struct task_struct___6_1 *early = (const void *)task;
    if (!bpf_core_field_exists(early->rss_stat))
        return 0;
    int counts[MEMORY_COUNTERS];
    bpf_core_read(counts, sizeof(counts), &early->rss_stat.count);
    return (__s64)counts[0] + counts[1] + counts[3];
}

static __always_inline struct memory_seen *get_memory_seen(__u64 mm, __u64 cpu, bool create)
{
    struct memory_key key = {mm, cpu};
    struct memory_seen *seen = bpf_map_lookup_elem(&memory_seen, &key);
    if (seen || !create)
        return seen;
    const struct memory_seen nothing = {0};
    bpf_map_update_elem(&memory_seen, &key, &nothing, BPF_NOEXIST);
    return bpf_map_lookup_elem(&memory_seen, &key);
}

__noinline int note_memory(__u64 mm)
{
    struct memory_seen *total = get_memory_seen(mm, SHARED_TOTAL, true);
    struct memory_seen *part =
        counts_memory_by_cpu() ? get_memory_seen(mm, bpf_get_smp_processor_id(), true) : NULL;
    for (__u64 counter = 0; total && counter < MEMORY_COUNTERS; counter++) {
        if (counter == SWAP_COUNTER)
            continue;
        total->pages[counter] = shared_total(mm, counter);
        if (part)
            part->pages[counter] = cpu_part(mm, counter);
    }
    return 0;
}

/* The kernel skips a perf event's program while a task that was preempted on that CPU is in a map's system
 * call, and counts that only for the whole machine. Whose faults they were shows in each thread's own total,
 * which `explained` of them have just raised. Pages that were mapped with no fault are in that total too. So
 * a gap counts only if the thread has left the CPU meanwhile, and the loader judges each one against the
 * machine's count. */
static __always_inline void count_unseen_faults(struct thread_state *thread, struct task_struct *task,
                                                __u64 explained)
{
    __u64 total = faults_so_far(task), before = thread->fault.accounted, accounted = before + explained;
    __u64 runs = 1 + TASK_READ(task, nvcsw) + TASK_READ(task, nivcsw), runs_before = thread->fault.runs;
    thread->fault.accounted = total;
    thread->fault.runs = runs;
    if (!before || total <= accounted || runs == runs_before)
        return;
    struct scratch *scratch = scratch_acquire(task);
    if (!scratch) {
        count_as_lost(EVENT_FAULTS, LOST_NO_SCRATCH, total - accounted, 0, 0);
        return;
    }
    struct tally *tally = &scratch->tally;
    tally->key.user_stack = STACK_LOST_RECURSION;
    set_amount(tally, (struct amount){.event = EVENT_FAULTS, .count = total - accounted});
    if (!send_tally(tally, RECORD_TALLY))
        add_tally(tally);
    scratch_release(scratch);
}

SEC("perf_event")
int on_fault_start(struct bpf_perf_event_data *ctx)
{
    struct task_struct *task = current_task();
    struct thread_state *thread = counts(EVENT_FAULTS) && is_target(task) ? get_thread(task) : NULL;
    if (!thread)
        return 0;
    thread->fault.is_under_way = true;
    thread->fault.pages = -thread_part(task);
    note_memory((__u64)BPF_CORE_READ(task, mm));
    return 0;
}

/* A page that a system call maps, as mlock and exec do, adds to the thread's total of faults too. A call that
 * is taking pages away has a flush of the TLB pending. */
static __always_inline bool maps_without_fault(struct task_struct *task)
{
    return system_call_number(task_registers(task)) >= 0 &&
           !BPF_CORE_READ(task, mm, tlb_flush_pending.counter);
}

SEC("tp_btf/rss_stat")
int on_memory_change(__u64 *ctx)
{
    struct task_struct *task = current_task();
    struct thread_state *thread = find_thread(task);
    if (!thread)
        return 0;
    if (!thread->fault.is_under_way && counts(EVENT_FAULTS) && is_target(task) && maps_without_fault(task)) {
        count_unseen_faults(thread, task, 0);
        thread->fault.accounted++;
    }
    __u64 counter = (__u32)ctx[1], changed_mm = 0;
    if (!thread->fault.is_under_way || counter >= MEMORY_COUNTERS || counter == SWAP_COUNTER)
        return 0;
    __u64 mm = (__u64)BPF_CORE_READ(task, mm);
    /* A fault that has to reclaim memory changes other address spaces too. */
    bpf_probe_read_kernel(&changed_mm, sizeof(changed_mm), ctx);
    struct memory_seen *total = changed_mm == mm ? get_memory_seen(mm, SHARED_TOTAL, false) : NULL;
    if (!total)
        return changed_mm == mm ? count_as_unmeasured(EVENT_FAULTS, LOST_NO_ROOM, 1) : 0;
    OPAQUE(counter);
    counter &= MEMORY_COUNTERS - 1;
    if (counts_memory_by_cpu()) {
        struct memory_seen *part = get_memory_seen(mm, bpf_get_smp_processor_id(), true);
        if (!part)
            return count_as_unmeasured(EVENT_FAULTS, LOST_NO_ROOM, 1);
        __s64 pages = cpu_part(mm, counter);
        thread->fault.pages += pages - part->pages[counter];
        part->pages[counter] = pages;
        if (pages != 0)
            return 0;
    }
    __s64 pages = shared_total(mm, counter);
    thread->fault.pages += pages - exchange_word(&total->pages[counter], pages);
    return 0;
}

/* The cookie is an enum fault_detail. */
SEC("perf_event")
int on_fault_end(struct bpf_perf_event_data *ctx)
{
    const __u32 zero = 0;
    struct fault_cpu *cpu = bpf_map_lookup_elem(&fault_cpus, &zero);
    if (cpu)
        cpu->finished++;
    struct task_struct *task = current_task();
    if (!is_target(task))
        return 0;
    struct thread_state *thread = find_thread(task);
    if (!counts(EVENT_FAULTS)) {
        if (thread)
            thread->fault.accounted = faults_so_far(task);
        return 0;
    }
    struct amount amount = {.event = EVENT_FAULTS, .detail = perf_event_cookie(ctx), .count = 1};
    if (thread && thread->fault.is_under_way) {
        __s64 pages = thread->fault.pages + thread_part(task);
        amount.bytes = pages > 0 ? (__u64)pages << settings.page_shift : 0;
        thread->fault.is_under_way = false;
    }
    if (thread)
        count_unseen_faults(thread, task, 1);
    else
        count_as_unmeasured(EVENT_FAULTS, LOST_NO_SCRATCH, 1);
    sample_here(HOOK(perf), task, BOTH_STACKS, BUDGET_FAULTS, amount);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_faulting_task_exit(__u64 *ctx)
{
    struct task_struct *task = current_task();
    struct thread_state *thread = counts(EVENT_FAULTS) && is_target(task) ? find_thread(task) : NULL;
    if (thread)
        count_unseen_faults(thread, task, 0);
    return 0;
}

/* Run just before counting begins, to note each thread's total, and just before it ends. A thread that is on
 * a CPU is left to its own programs. A fault that seems under way may be one whose end was skipped, with all
 * that followed. But a thread that was preempted can have counted a fault and have its program still to run.
 */
SEC("iter/task")
int scan_faults(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    struct thread_state *thread = task && is_target(task) ? get_thread(task) : NULL;
    if (thread && !counts(EVENT_FAULTS))
        thread->fault = (struct fault){.accounted = task->on_cpu ? 0 : faults_so_far(task)};
    else if (thread && !task->on_cpu)
        count_unseen_faults(thread, task, thread->fault.is_under_way && !task_state(task));
    return 0;
}
