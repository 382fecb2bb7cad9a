/* Times native calls. Each thread, or in Go each goroutine, has a stack of open calls. An exit is matched to
 * its entry by how deep the real stack is, so it need not say which function it leaves: that is what makes
 * tail calls, exceptions and longjmp come out right. */
#include "bpf/kernel/cookies.h"
#include "bpf/kernel/loops.h"
#include "bpf/timing/slowest.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define GO_STACK_HIGH_OFFSET 8 /* in runtime.g */

struct flow_key {
    __u64 owner;
    __u64 context;
};

struct flow {
    __u32 depth;
    __u32 exceptions; /* thrown and not yet caught */
};

struct call_key {
    struct flow_key flow;
    __u64 depth;
};

struct call {
    __u64 path;
    __u64 start_ns;
    __u64 callees_ns;
    __s64 position; /* grows with the depth of the stack */
    __u64 return_address;
    __u32 function;
    __u32 flags;
};

#define HASH_MAP(name, key_type, value_type, size)                                                           \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_HASH);                                                                     \
        __uint(max_entries, size);                                                                           \
        __type(key, key_type);                                                                               \
        __type(value, value_type);                                                                           \
    } name SEC(".maps")

HASH_MAP(flows, struct flow_key, struct flow, TIMING_MAX_OPEN_CALLS / 2);
HASH_MAP(open_calls, struct call_key, struct call, TIMING_MAX_OPEN_CALLS);
HASH_MAP(paths, __u64, struct timed_path, TIMING_MAX_PATHS);
HASH_MAP(buckets, struct timed_bucket, __u64, TIMING_MAX_BUCKETS);
HASH_MAP(probed_pids, __u32, __u8, TIMING_MAX_PROCESSES);

__u32 enabled;
__u32 enable_at_exec_of;
__u64 lost_calls;
__u64 lost_durations;
__u64 forks;

/* One firing of a probe. */
struct hit {
    struct flow_key flow;
    union probe_meaning meaning;
    __s64 position;
    __u64 now_ns;
};

static __always_inline void locate(struct hit *hit, const struct pt_regs *registers)
{
    __u64 sp = registers->sp, goroutine = 0, stack_high = 0;
#if defined(__TARGET_ARCH_x86)
    if (hit->meaning.flags & PROBE_RETURNED)
        sp -= sizeof(__u64);
    if (hit->meaning.flags & PROBE_GO)
        goroutine = registers->r14;
#else
    if (hit->meaning.flags & PROBE_GO)
        goroutine = registers->regs[28];
#endif
    /* A goroutine changes threads, and its stack moves; its distance from the stack's top stays. */
    if (goroutine) {
        bpf_probe_read_user(&stack_high, sizeof(stack_high), (void *)(goroutine + GO_STACK_HIGH_OFFSET));
        hit->flow = (struct flow_key){hit->meaning.pid, goroutine};
    } else {
        hit->flow = (struct flow_key){bpf_get_current_pid_tgid(), bpf_get_current_task()};
    }
    hit->position = (__s64)(stack_high - sp);
}

/* The return address of a call that began at this position, or 0 where the stack does not tell. */
static __always_inline __u64 return_address_at(__s64 position, __u32 flags)
{
    __u64 address = 0;
#if defined(__TARGET_ARCH_x86)
    if (!(flags & (PROBE_GO | PROBE_DIVERTED)))
        bpf_probe_read_user(&address, sizeof(address), (void *)-position);
#endif
    return address;
}

static __always_inline struct call *call_at(const struct hit *hit, __u64 depth)
{
    struct call_key key = {hit->flow, depth};
    return depth ? bpf_map_lookup_elem(&open_calls, &key) : NULL;
}

static __always_inline void count_duration(__u64 path, __u64 duration_ns)
{
    struct timed_bucket key = {path, duration_bucket(duration_ns)};
    __u64 zero = 0, *count = bpf_map_lookup_elem(&buckets, &key);
    if (!count) {
        bpf_map_update_elem(&buckets, &key, &zero, BPF_NOEXIST);
        count = bpf_map_lookup_elem(&buckets, &key);
    }
    if (count)
        add_atomically(count, 1);
    else
        add_atomically(&lost_durations, 1);
}

static __always_inline void count_call(const struct call *call, __u64 total_ns, bool thrown)
{
    struct timed_path *path = bpf_map_lookup_elem(&paths, &call->path);
    if (!path)
        return;
    add_atomically(&path->timed, 1);
    add_atomically(&path->total_ns, total_ns);
    add_atomically(&path->self_ns, total_ns - call->callees_ns);
    if (thrown)
        add_atomically(&path->thrown, 1);
    for (int i = 0; i < MAX_RACES; i++) {
        __u64 max_ns = path->max_ns;
        if (total_ns <= max_ns || replace_word(&path->max_ns, max_ns, total_ns))
            break;
    }
    count_duration(call->path, total_ns);
    keep_if_slow(call->function, call->start_ns, total_ns, path->pid, call->flags);
}

/* Whether a call that seems to enclose the one being entered has in truth been left unseen. */
static __always_inline bool is_stale(const struct call *call, const struct hit *hit)
{
    if (call->position == hit->position) {
        bool same = call->function == hit->meaning.function;
        if (!(call->flags & (same ? PROBE_LOOPS : PROBE_JUMPS_OUT)))
            return true;
    }
    if (call->position == hit->position && hit->meaning.flags & PROBE_DIVERTED)
        return false;
    return return_address_at(call->position, call->flags) != call->return_address;
}

/* Ends the innermost open call if the hit shows that it is over. */
static __always_inline bool end_one_call(struct hit *hit)
{
    struct flow *flow = bpf_map_lookup_elem(&flows, &hit->flow);
    struct call *call = flow ? call_at(hit, flow->depth) : NULL;
    if (!flow || !call)
        return true;
    bool entering = hit->meaning.flags & PROBE_ENTER, leaving = hit->meaning.flags & PROBE_LEAVE;
    if (call->position <= hit->position && entering && !is_stale(call, hit))
        return true;
    if (call->position < hit->position && !entering)
        return true;

    __u64 known_ns = call->callees_ns;
    bool returned = leaving && call->position == hit->position;
    bool recovered = hit->meaning.flags & PROBE_GO && hit->meaning.flags & PROBE_CATCH;
    if (returned || recovered || flow->exceptions) {
        known_ns = hit->now_ns - call->start_ns;
        count_call(call, known_ns, !returned);
    }
    struct call_key key = {hit->flow, flow->depth--};
    bpf_map_delete_elem(&open_calls, &key);
    struct call *caller = call_at(hit, flow->depth);
    if (caller)
        caller->callees_ns += known_ns;
    return false;
}

DEFINE_LOOP(end_finished_calls, hit, end_one_call, TIMING_MAX_OPEN_CALLS)

/* The hit is made to mean one thing, since several may meet at one address. */
static __always_inline void end_calls(struct hit hit, __u16 action)
{
    hit.meaning.flags = (hit.meaning.flags & ~(PROBE_ENTER | PROBE_LEAVE)) | action;
    end_finished_calls(&hit);
}

struct fold_search {
    __u32 function, caller;
    __u64 at;
    __u32 only_repeats;
    /* As in struct timed_path. */
    __u32 repeats;
    __u64 folds_to;
};

static __always_inline bool search_outwards(struct fold_search *search)
{
    __u64 key = search->at;
    const struct timed_path *outer = bpf_map_lookup_elem(&paths, &key);
    if (!outer)
        return true;
    search->only_repeats &= outer->repeats;
    if (outer->function == search->function && outer->caller == search->caller) {
        search->repeats = 1;
        search->folds_to = search->only_repeats ? key : 0;
        return true;
    }
    search->at = outer->parent;
    return false;
}

DEFINE_LOOP(search_for_fold, fold_search, search_outwards, TIMING_MAX_PATHS)

static __always_inline __u64 path_key(__u64 parent, __u32 function)
{
    __u64 key = (parent ^ (__u64)function << 40) * 0x9e3779b97f4a7c15;
    key = (key ^ key >> 32) * 0xd6e8feb86659fd93;
    /* The top bit keeps it apart from every PID. */
    return (key ^ key >> 32) | 1ULL << 63;
}

/* Counts an entry, and gives the key of its path, or 0. */
static __always_inline __u64 count_entry(const struct hit *hit, const struct call *caller)
{
    __u64 parent = caller ? caller->path : hit->meaning.pid, key = path_key(parent, hit->meaning.function);
    struct timed_path *path = bpf_map_lookup_elem(&paths, &key);
    if (!path) {
        struct fold_search search = {hit->meaning.function, caller ? caller->function : NO_CALLER, parent,
                                     .only_repeats = 1};
        search_for_fold(&search);
        struct timed_path fresh = {
            .parent = parent,
            .folds_to = search.folds_to,
            .pid = hit->meaning.pid,
            .function = search.function,
            .caller = search.caller,
            .repeats = search.repeats,
        };
        bpf_map_update_elem(&paths, &key, &fresh, BPF_NOEXIST);
        path = bpf_map_lookup_elem(&paths, &key);
    }
    if (path && path->folds_to) {
        key = path->folds_to;
        path = bpf_map_lookup_elem(&paths, &key);
    }
    add_atomically(path ? &path->entered : &lost_calls, 1);
    return path ? key : 0;
}

static __always_inline void begin_call(const struct hit *hit)
{
    struct flow empty = {0}, *flow = bpf_map_lookup_elem(&flows, &hit->flow);
    if (flow) {
        end_calls(*hit, PROBE_ENTER);
    } else {
        bpf_map_update_elem(&flows, &hit->flow, &empty, BPF_NOEXIST);
        flow = bpf_map_lookup_elem(&flows, &hit->flow);
    }
    const struct call *caller = flow ? call_at(hit, flow->depth) : NULL;
    if (caller && caller->position == hit->position && caller->function == hit->meaning.function)
        return;
    struct call call = {
        .path = count_entry(hit, caller),
        .position = hit->position,
        .return_address = return_address_at(hit->position, hit->meaning.flags),
        .function = hit->meaning.function,
        .flags = hit->meaning.flags,
    };
    if (!call.path)
        return;
    struct call_key key = {hit->flow, flow ? flow->depth + 1 : 0};
    call.start_ns = bpf_ktime_get_ns();
    if (flow && bpf_map_update_elem(&open_calls, &key, &call, BPF_ANY) == 0) {
        flow->depth++;
        return;
    }
    /* Its end will not be known, and it must not pass for a call that never returned. */
    struct timed_path *path = bpf_map_lookup_elem(&paths, &call.path);
    if (path)
        add_atomically(&path->entered, -1);
    add_atomically(&lost_calls, 1);
}

SEC("uprobe")
int on_probe(struct pt_regs *registers)
{
    if (!enabled)
        return 0;
    struct hit hit = {.now_ns = bpf_ktime_get_ns(), .meaning.cookie = uprobe_cookie(registers)};
    locate(&hit, registers);
    __u16 flags = hit.meaning.flags;
    if (flags & PROBE_CATCH)
        end_calls(hit, 0);
    if (flags & PROBE_ENTER) {
        begin_call(&hit);
        hit.now_ns = flags & PROBE_LEAVE ? bpf_ktime_get_ns() : hit.now_ns;
    }
    if (flags & (PROBE_LEAVE | PROBE_RETURNED))
        end_calls(hit, PROBE_LEAVE);

    struct flow *flow = bpf_map_lookup_elem(&flows, &hit.flow);
    if (flow && flow->depth == 0)
        bpf_map_delete_elem(&flows, &hit.flow);
    else if (flow && flags & PROBE_THROW)
        flow->exceptions++;
    else if (flow && flags & PROBE_CATCH && flow->exceptions)
        flow->exceptions--;
    return 0;
}

SEC("raw_tp/sched_process_exec")
int on_exec(void *arguments)
{
    if (enable_at_exec_of && current_pid() == enable_at_exec_of) {
        enable_at_exec_of = 0;
        enabled = 1;
    }
    return 0;
}

SEC("raw_tp/task_newtask")
int on_clone(struct bpf_raw_tracepoint_args *arguments)
{
    __u32 pid = current_pid();
    if (enabled && !(arguments->args[1] & CLONE_THREAD) && bpf_map_lookup_elem(&probed_pids, &pid))
        add_atomically(&forks, 1);
    return 0;
}
