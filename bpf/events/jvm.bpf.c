/* alloc and pause, from probes in HotSpot. user/runtime/hotspot/memory/probe_sites.c says where they go. */
#include "bpf/record/placed.h"
#include "include/runtime/hotspot/probes.h"
#include "include/runtime/hotspot/word.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1); /* set by the loader, as are the others' */
    __type(key, __u64);
    __type(value, struct jvm_places);
} jvm_places SEC(".maps");

struct tlab_owner {
    __u64 unclaimed; /* the bytes of its TLAB that no object has been charged with */
    __u64 counted;   /* 1 + the JVM's count of its bytes, as far as they have been charged; or 0 */
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, struct tlab_owner);
} tlab_owners SEC(".maps");

struct pause_under_way {
    __u64 start_ns;
    __u64 reached_ns; /* 0 until then */
    __u64 operation;
    __u64 collections[JVM_COLLECTORS];
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, struct pause_under_way);
} pauses_under_way SEC(".maps");

static __always_inline __u64 read_jvm_word(__u64 address)
{
    __u64 word = 0;
    bpf_probe_read_user(&word, sizeof(word), (const void *)address);
    return word;
}

static __always_inline const struct jvm_places *find_jvm_places(struct task_struct *task)
{
    __u64 process = identify_process(task);
    return bpf_map_lookup_elem(&jvm_places, &process);
}

static __always_inline __u64 jvm_thread_key(struct task_struct *task)
{
    return hash_word(TASK_READ(task, pid), TASK_READ(task, start_time) + TASK_READ(task, self_exec_id));
}

static __always_inline struct tlab_owner *get_tlab_owner(struct task_struct *task)
{
    __u64 key = jvm_thread_key(task);
    struct tlab_owner *thread = bpf_map_lookup_elem(&tlab_owners, &key);
    if (thread)
        return thread;
    add_to_hash(&tlab_owners, &key, &(struct tlab_owner){0});
    return bpf_map_lookup_elem(&tlab_owners, &key);
}

/* For bytes that the JVM has counted and that no object stands for. */
__noinline int count_unsampled_bytes(__u64 bytes)
{
    if (!bytes || !counts(EVENT_ALLOC))
        return 0;
    struct scratch *scratch = scratch_acquire(current_task());
    if (!scratch)
        return count_as_lost(EVENT_ALLOC, LOST_NO_SCRATCH, 0, 0, bytes);
    scratch->tally.key.user_stack = STACK_NOT_SAMPLED;
    add_amount(&scratch->tally, (struct amount){.event = EVENT_ALLOC, .bytes = bytes});
    scratch_release(scratch);
    return 0;
}

/* A class crosses to user space as a stack of one word. */
static __always_inline __u64 name_class(struct scratch *scratch, struct task_struct *task, __u64 klass)
{
    const struct jvm_places *places = find_jvm_places(task);
    __u64 mark = jvm_class_mark(places ? read_jvm_word(klass + places->class_name) : 0);
    __u64 word = word_make(WORD_JAVA_CLASS, klass | mark << JVM_CLASS_ADDRESS_BITS);
    scratch->walk.words[0] = word;
    scratch->walk.header.end = WALK_WHOLE;
    scratch->walk.header.thread_name = THREAD_NAME_FIRST;
    return send_words(scratch, RECORD_USER_STACK, hash_word(scratch->tally.key.thread.process, word), 1);
}

/* The object stands for `bytes`, and so for as many like it as would fill them. */
static __always_inline void count_object(struct pt_regs *ctx, struct task_struct *task, __u64 size,
                                         __u64 bytes)
{
    if (!size || !counts(EVENT_ALLOC))
        return;
    struct amount amount = {
        .event = EVENT_ALLOC, .count = (bytes + size / 2) / size, .bytes = bytes, .basis = BASIS_SCALED};
    __u64 weight = weigh_amount(task, BUDGET_ALLOC, amount);
    if (weight == WEIGHT_PASSED_OVER)
        return;
    amount = with_weight(amount, weight);
    struct scratch *scratch = scratch_acquire(task);
    if (!scratch) {
        lose_amount(amount);
        return;
    }
    take_user_stack(HOOK(placed), scratch);
    amount.detail = name_class(scratch, task, call_argument(ctx, 0));
    add_amount(&scratch->tally, amount);
    scratch_release(scratch);
}

/* Only an object that does not fit in its thread's TLAB is seen, and it stands for others that did. One of S
 * bytes could have fitted while more than S were free, so it claims that part of the TLAB, unless an earlier
 * one has. The object for which the TLAB is given up claims the rest. Giving all of it to that one would pass
 * over large objects, for which the JVM keeps the TLAB and allocates outside it. */
PLACED_PROBE(on_allocation_outside_tlab)
{
    __u64 second = call_argument(ctx, 1), third = call_argument(ctx, 2);
    OPAQUE(second);
    OPAQUE(third);
    __u64 size = value & JVM_SITE_HAS_OBJECT ? third : second, bytes = size;
    struct tlab_owner *thread = get_tlab_owner(task);
    if (thread && thread->unclaimed > size) {
        bytes = thread->unclaimed;
        thread->unclaimed = size;
    }
    if (thread && thread->counted)
        thread->counted += bytes;
    count_object(ctx, task, size, bytes);
}

/* Returns what the TLAB that has been given up still had to be charged with. A collection takes TLABs away
 * before they are full, so that goes by the JVM's own count where it is known. Any more than the TLAB held
 * was allocated unseen, as by JDK 8's first compiler, which refills TLABs itself. */
static __always_inline __u64 close_tlab(struct tlab_owner *thread, const struct jvm_places *places,
                                        __u64 jvm_thread)
{
    __u64 allocated, rest = thread->unclaimed;
    if (!places || !places->thread_allocated ||
        bpf_probe_read_user(&allocated, sizeof(allocated),
                            (const void *)(jvm_thread + places->thread_allocated))) {
        thread->counted = 0;
        return rest;
    }
    if (!thread->counted) {
        thread->counted = allocated + 1;
        return rest;
    }
    __u64 owed = allocated + 1 > thread->counted ? allocated + 1 - thread->counted : 0;
    thread->counted += owed;
    if (owed <= rest)
        return owed;
    count_unsampled_bytes(owed - rest);
    return rest;
}

PLACED_PROBE(on_new_tlab)
{
    __u64 second = call_argument(ctx, 1), third = call_argument(ctx, 2), fourth = call_argument(ctx, 3);
    __u64 jvm_thread = call_argument(ctx, 4);
    OPAQUE(second);
    OPAQUE(third);
    OPAQUE(fourth);
    bool has_object = value & JVM_SITE_HAS_OBJECT;
    __u64 tlab_bytes = has_object ? third : second, size = has_object ? fourth : third, bytes = tlab_bytes;
    struct tlab_owner *thread = get_tlab_owner(task);
    if (thread) {
        bytes = size + close_tlab(thread, has_object ? find_jvm_places(task) : NULL, jvm_thread);
        thread->unclaimed = tlab_bytes > size ? tlab_bytes - size : 0;
        if (thread->counted)
            thread->counted += size;
    }
    count_object(ctx, task, size, bytes);
}

/* No object will come to stand for a thread's last TLAB, which for a short thread is all that it has. */
PLACED_PROBE(on_java_thread_exit)
{
    __u64 key = jvm_thread_key(task), jvm_thread = call_argument(ctx, 0);
    struct tlab_owner *thread = bpf_map_lookup_elem(&tlab_owners, &key);
    const struct jvm_places *places = find_jvm_places(task);
    if (!thread || !thread->counted || !places || !places->thread_tlab_top)
        return;
    __u64 allocated = read_jvm_word(jvm_thread + places->thread_allocated) +
                      read_jvm_word(jvm_thread + places->thread_tlab_top) -
                      read_jvm_word(jvm_thread + places->thread_tlab_start);
    if (allocated + 1 <= thread->counted)
        return;
    count_unsampled_bytes(allocated + 1 - thread->counted);
    thread->counted = allocated + 1;
}

static __always_inline struct pause_under_way *begin_pause(struct task_struct *task)
{
    __u64 key = jvm_thread_key(task);
    bpf_map_update_elem(&pauses_under_way, &key, &(struct pause_under_way){0}, BPF_ANY);
    return bpf_map_lookup_elem(&pauses_under_way, &key);
}

/* Only in a JVM that does not give its own times. */
PLACED_PROBE(on_safepoint_begin)
{
    struct pause_under_way *pause = begin_pause(task);
    if (pause)
        pause->start_ns = bpf_ktime_get_ns();
}

PLACED_PROBE(on_safepoint_reached)
{
    __u64 key = jvm_thread_key(task), now_ns = bpf_ktime_get_ns(), reaching_ns = call_argument(ctx, 0);
    struct pause_under_way *pause =
        value & JVM_SITE_HAS_TIME ? begin_pause(task) : bpf_map_lookup_elem(&pauses_under_way, &key);
    if (!pause)
        return;
    if (value & JVM_SITE_HAS_TIME)
        pause->start_ns = now_ns - reaching_ns;
    pause->reached_ns = now_ns;
    pause->operation = JVM_OPERATION_UNREAD;
    const struct jvm_places *places = find_jvm_places(task);
    if (!places || !places->operation)
        return;
    __u64 operation = read_jvm_word(places->operation);
    pause->operation = operation ? read_jvm_word(operation) : 0;
    for (int i = 0; i < JVM_COLLECTORS; i++)
        pause->collections[i] = places->collections[i] ? read_jvm_word(places->collections[i]) : 0;
}

struct pause_record {
    struct record_header header;
    struct tally tally;
    struct jvm_pause pause;
};

static __always_inline void describe_collection(struct jvm_pause *told, const struct pause_under_way *pause,
                                                const struct jvm_places *places)
{
    for (int i = 0; i < JVM_COLLECTORS; i++) {
        if (places->collections[i] && read_jvm_word(places->collections[i]) != pause->collections[i])
            told->collectors |= 1ULL << i;
    }
    bpf_probe_read_user(told->cause, sizeof(told->cause), (const void *)places->cause);
    bpf_probe_read_user(told->last_cause, sizeof(told->last_cause), (const void *)places->last_cause);
}

PLACED_PROBE(on_safepoint_end)
{
    __u64 key = jvm_thread_key(task), now_ns = bpf_ktime_get_ns(), stopped_ns = call_argument(ctx, 0);
    struct pause_under_way *pause = bpf_map_lookup_elem(&pauses_under_way, &key);
    if (!pause || !pause->reached_ns)
        return;
    struct scratch *scratch = counts(EVENT_PAUSE) ? scratch_acquire(task) : NULL;
    if (!scratch)
        return;
    _Static_assert(sizeof(struct pause_record) <= sizeof(scratch->walk.words), "it is put together there");
    struct pause_record *record = (struct pause_record *)scratch->walk.words;
    record->header = (struct record_header){.kind = RECORD_RUNTIME_NOTE};
    set_amount(&scratch->tally, (struct amount){.event = EVENT_PAUSE});
    record->tally = scratch->tally;
    record->pause = (struct jvm_pause){
        .start_ns = pause->start_ns,
        .reaching_ns = pause->reached_ns - pause->start_ns,
        .stopped_ns = value & JVM_SITE_HAS_TIME ? stopped_ns : now_ns - pause->reached_ns,
        .operation = pause->operation,
    };
    pause->reached_ns = 0;
    const struct jvm_places *places = find_jvm_places(task);
    if (places && places->cause && pause->operation != JVM_OPERATION_UNREAD)
        describe_collection(&record->pause, pause, places);
    /* The JVM's counters make up for it, but without its kind. */
    if (bpf_ringbuf_output(&records, record, sizeof(*record), wake_policy()))
        count_as_unmeasured(EVENT_PAUSE, LOST_NO_ROOM, 1);
    scratch_release(scratch);
}
