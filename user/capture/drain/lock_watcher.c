#include "capture/drain/lock_watcher.h"

#include <bpf/bpf.h>

#include "capture/drain/lock_names.h"
#include "capture/drain/sleepers.h"
#include "capture/kernel/skeleton.h"
#include "capture/kernel/undisturbed.h"
#include "include/futex_locks.h"
#include "include/runtime/lock.h"
#include "process/memory.h"
#include "process/procfs.h"
#include "runtime/locks.h"

#define MOST_WAITING_RECORDS 2048
#define BYTES_PER_ENTRY 64
/* Shorter ones are too many to read their locks again. */
#define SHORTEST_RENAMED_WAIT_NS 5000000

struct queued_wait {
    struct tally tally;
    struct awaited_lock lock;
    uint64_t from_ns, to_ns;
    char *name;
    uint32_t pid_namespace;
    bool is_waiting;
};

/* What a thread turned out to wait for, that has been asleep since before recording began. */
struct early_wait {
    uint64_t key; /* of its thread and its start */
    struct lock_sighting sighting;
    bool is_fresh; /* it was met in this window */
};

struct lock_watcher {
    struct capture_bpf *skeleton;
    struct code_view code;
    struct stack_table *stack_table;
    struct lock_names *names;
    GArray *waits;      /* struct queued_wait */
    GArray *holds;      /* struct hold_record */
    GHashTable *owners; /* struct hold_record, by its span's key; of the drain that is being settled */
    GHashTable *early;  /* struct early_wait */
    size_t sleeper_bytes;
    struct memory_pool *pool;
    size_t charged_bytes;
};

struct lock_watcher *lock_watcher_create(struct capture_bpf *skeleton, const struct code_view *code,
                                         struct stack_table *stack_table, const struct limits *limits)
{
    struct lock_watcher *watcher = g_new(struct lock_watcher, 1);
    *watcher = (struct lock_watcher){
        .skeleton = skeleton,
        .code = *code,
        .stack_table = stack_table,
        .names = lock_names_create(code),
        .waits = g_array_new(FALSE, FALSE, sizeof(struct queued_wait)),
        .holds = g_array_new(FALSE, FALSE, sizeof(struct hold_record)),
        .owners = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
        .early = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .sleeper_bytes = limits->sleeper_bytes,
        .pool = &limits->memory->pools[MEMORY_WINDOW],
    };
    return watcher;
}

static struct queued_wait *wait_at(const struct lock_watcher *watcher, guint index)
{
    return &g_array_index(watcher->waits, struct queued_wait, index);
}

void lock_watcher_destroy(struct lock_watcher *watcher)
{
    if (!watcher)
        return;
    for (guint i = 0; i < watcher->waits->len; i++)
        g_free(wait_at(watcher, i)->name);
    memory_pool_give_back(watcher->pool, watcher->charged_bytes);
    lock_names_destroy(watcher->names);
    g_array_unref(watcher->waits);
    g_array_unref(watcher->holds);
    g_hash_table_unref(watcher->owners);
    g_hash_table_unref(watcher->early);
    g_free(watcher);
}

static void charge(struct lock_watcher *watcher)
{
    memory_pool_recharge(watcher->pool, &watcher->charged_bytes,
                         watcher->waits->len * (sizeof(struct queued_wait) + BYTES_PER_ENTRY) +
                             watcher->holds->len * sizeof(struct hold_record) +
                             g_hash_table_size(watcher->early) * (size_t)BYTES_PER_ENTRY);
}

static inline __u32 read_futex_word(const void *memory, __u64 address)
{
    __u32 word;
    return memory && process_memory_read(memory, address, &word, sizeof(word)) ? word : 0;
}

static struct process *process_of(const struct lock_watcher *watcher, const struct tally *tally)
{
    return process_table_watch(watcher->code.processes, (pid_t)tally->key.thread.pid,
                               (int64_t)tally->value.first_ns);
}

/* What the thread's futex is now, and who owns it. */
static struct lock_sighting read_lock(struct lock_watcher *watcher, const struct tally *tally,
                                      const struct futex_wait *futex)
{
    const struct thread_identity *thread = &tally->key.thread;
    struct lock_sighting lock = {0};
    pid_t owner_tid = 0;
    if (runtimes_find_lock(watcher->code.runtimes, process_of(watcher, tally), (pid_t)thread->tid, futex,
                           &lock, &owner_tid)) {
        lock.owner_tid = (uint32_t)owner_tid;
        return lock;
    }
    AUTO(process_memory) memory = process_memory_open_thread((pid_t)thread->pid, (pid_t)thread->tid, NULL);
    sight_futex_lock(memory, futex, &lock);
    return lock;
}

static bool is_still_asleep(const struct lock_wait_record *record)
{
    struct procfs_status status;
    return procfs_read_status((pid_t)record->tally.key.thread.tid, &status, NULL) && status.state != 'R' &&
           status.switches == record->switches;
}

static uint64_t early_key(const struct tally *tally)
{
    return hash_word(tally->key.thread.tid, tally->started_ns);
}

/* If the thread has moved on, its memory is about something else, and only the system call can tell. */
static struct lock_sighting sight_early_wait(struct lock_watcher *watcher,
                                             const struct lock_wait_record *record)
{
    struct early_wait *early = g_hash_table_lookup(watcher->early, &(uint64_t){early_key(&record->tally)});
    if (!early) {
        early = g_new0(struct early_wait, 1);
        early->key = early_key(&record->tally);
        if (record->is_waiting)
            early->sighting = read_lock(watcher, &record->tally, &record->lock.futex);
        if (!record->is_waiting || (early->sighting.kind != LOCK_NONE && !is_still_asleep(record)))
            sight_futex_lock(NULL, &record->lock.futex, &early->sighting);
        g_hash_table_add(watcher->early, early);
    }
    early->is_fresh = true;
    return early->sighting;
}

/* For a waiter whose first sleep of the recording began while a collector was moving the monitor's object. */
static void renew_name(struct lock_watcher *watcher, struct lock_wait_record *record)
{
    struct lock_sighting *sighting = &record->lock.sighting;
    if (sighting->kind != LOCK_OF_RUNTIME || !is_monitor(sighting->variety) || sighting->name ||
        record->lock.was_released || record->to_ns - record->from_ns < SHORTEST_RENAMED_WAIT_NS)
        return;
    struct lock_sighting now = read_lock(watcher, &record->tally, &record->lock.futex);
    if (now.kind == LOCK_OF_RUNTIME && now.address == sighting->address) {
        sighting->variety = now.variety;
        sighting->name = now.name;
    }
}

static void add_wait(struct lock_watcher *watcher, const struct record *sent)
{
    struct lock_wait_record record = {0};
    memcpy(&record, sent->body, MIN(sent->size, sizeof(record)));
    struct lock_sighting *sighting = &record.lock.sighting;
    const struct early_wait *early =
        g_hash_table_lookup(watcher->early, &(uint64_t){early_key(&record.tally)});
    /* The programs can read an early wait's lock only as it is released, when it no longer shows its kind. */
    if (sighting->kind == LOCK_UNREAD || (early && early->sighting.kind == LOCK_MUTEX))
        *sighting = sight_early_wait(watcher, &record);
    if (sighting->kind == LOCK_NONE)
        return;
    renew_name(watcher, &record);
    struct queued_wait wait = {record.tally,
                               record.lock,
                               record.from_ns,
                               record.to_ns,
                               lock_names_find(watcher->names, process_of(watcher, &record.tally), &record),
                               record.pid_namespace,
                               record.is_waiting};
    g_array_append_val(watcher->waits, wait);
}

void lock_watcher_add_record(struct lock_watcher *watcher, const struct record *record)
{
    if (record->header.kind == RECORD_LOCK_WAIT) {
        add_wait(watcher, record);
    } else if (record->header.kind == RECORD_HOLD) {
        g_array_append_vals(watcher->holds, record->body, 1);
    } else {
        struct hold_record *owner = g_memdup2(record->body, sizeof(*owner));
        g_hash_table_replace(watcher->owners, &owner->span.key, owner);
    }
    charge(watcher);
}

bool lock_watcher_is_crowded(const struct lock_watcher *watcher)
{
    return watcher->waits->len + watcher->holds->len > MOST_WAITING_RECORDS;
}

static uint64_t lock_key(const struct queued_wait *wait)
{
    return wait->lock.space + wait->lock.sighting.address;
}

/* 0 if a release has ended the wait, or its lock names nobody. */
static uint64_t wanted_owner(const struct queued_wait *wait)
{
    uint32_t tid = wait->lock.was_released ? 0 : wait->lock.sighting.owner_tid;
    return tid ? owner_key(wait->pid_namespace, tid) : 0;
}

/* The lock may have changed hands since the thread fell asleep. `read` has the waits whose locks are read. */
static void renew_owner(struct lock_watcher *watcher, struct queued_wait *wait, GHashTable *read)
{
    struct lock_sighting *sighting = &wait->lock.sighting;
    const struct queued_wait *same = g_hash_table_lookup(read, GSIZE_TO_POINTER(lock_key(wait)));
    if (same) {
        sighting->owner_tid = same->pid_namespace == wait->pid_namespace ? same->lock.sighting.owner_tid : 0;
        return;
    }
    struct lock_sighting now = read_lock(watcher, &wait->tally, &wait->lock.futex);
    bool may_have_moved =
        now.kind == LOCK_OF_RUNTIME && now.variety == sighting->variety && now.name == sighting->name;
    bool is_same_lock = now.address == sighting->address || may_have_moved;
    sighting->owner_tid = is_same_lock ? now.owner_tid : 0;
    if (is_same_lock)
        g_hash_table_insert(read, GSIZE_TO_POINTER(lock_key(wait)), wait);
}

static bool describe_owners(struct lock_watcher *watcher, GHashTable *wanted, GError **error)
{
    struct capture_bpf *skeleton = watcher->skeleton;
    int fd = bpf_map__fd(skeleton->maps.wanted_owners);
    guint count;
    g_autofree void **keys = g_hash_table_get_keys_as_array(wanted, &count);
    for (guint i = 0; i < count; i++) {
        UNDISTURBED;
        bpf_map_update_elem(fd, &keys[i], &(uint8_t){1}, BPF_ANY);
    }
    struct sleeper_scan *scan =
        sleepers_scan(skeleton, skeleton->progs.describe_owners, watcher->sleeper_bytes, error);
    bool is_walked = scan && sleepers_copy(scan, error) &&
                     sleepers_walk(scan, &watcher->code, watcher->stack_table, error);
    sleeper_scan_destroy(scan);
    for (guint i = 0; i < count; i++) {
        UNDISTURBED;
        bpf_map_delete_elem(fd, &keys[i]);
    }
    return is_walked;
}

bool lock_watcher_find_owners(struct lock_watcher *watcher, int64_t until_ns, bool *has_waiters,
                              GError **error)
{
    g_autoptr(GHashTable) read = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) wanted = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < watcher->waits->len; i++) {
        struct queued_wait *wait = wait_at(watcher, i);
        if ((int64_t)wait->tally.value.first_ns > until_ns)
            continue;
        *has_waiters |= !wait->lock.was_released;
        if (wait->is_waiting && wait->lock.sighting.kind != LOCK_FILE)
            renew_owner(watcher, wait, read);
        if (wanted_owner(wait) && g_hash_table_size(wanted) < MOST_WANTED_OWNERS)
            g_hash_table_add(wanted, GSIZE_TO_POINTER(wanted_owner(wait)));
    }
    return !g_hash_table_size(wanted) || describe_owners(watcher, wanted, error);
}

static bool has_frames(struct lock_watcher *watcher, const struct hold_record *owner)
{
    return stack_table_find(watcher->stack_table, owner->holder.key.user_stack, RECORD_USER_STACK) != NULL;
}

bool lock_watcher_look_again(struct lock_watcher *watcher, bool *has_looked, GError **error)
{
    g_autoptr(GHashTable) wanted = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < watcher->waits->len; i++) {
        const struct queued_wait *wait = wait_at(watcher, i);
        const struct hold_record *owner =
            g_hash_table_lookup(watcher->owners, &(uint64_t){wanted_owner(wait)});
        if (wait->is_waiting && owner && owner->has_history && !has_frames(watcher, owner))
            g_hash_table_add(wanted, GSIZE_TO_POINTER(wanted_owner(wait)));
    }
    *has_looked = g_hash_table_size(wanted) > 0;
    return !*has_looked || describe_owners(watcher, wanted, error);
}

static struct lock_holder make_holder(struct profile_builder *builder, const struct hold_record *record,
                                      bool with_frames, uint64_t start_ns)
{
    struct lock_holder holder = {.stack = profile_builder_holder_stack(builder, record, with_frames)};
    if (record->has_history)
        holder.activity = activity_between(&record->history, start_ns, record->span.end_ns,
                                           start_ns == record->span.previous_ns);
    return holder;
}

/* Of a wait that has timed out only the owner's thread is known, since that may have done anything since. */
static struct lock_holder find_owner(struct lock_watcher *watcher, struct profile_builder *builder,
                                     const struct queued_wait *wait, GHashTable *waiting_threads)
{
    const struct hold_record *found = g_hash_table_lookup(watcher->owners, &(uint64_t){wanted_owner(wait)});
    bool is_private = wait->lock.futex.operation & FUTEX_IS_PRIVATE;
    if (!found || (is_private && found->holder.key.thread.process != wait->tally.key.thread.process))
        return (struct lock_holder){0};
    struct hold_record owner = *found;
    owner.has_history &= wait->is_waiting;
    /* The programs take one that has waited since before recording for asleep. */
    if (owner.history.activity == ACTIVITY_ASLEEP &&
        g_hash_table_contains(waiting_threads, GUINT_TO_POINTER(owner.holder.key.thread.tid)))
        owner.history.activity = ACTIVITY_LOCK;
    return make_holder(builder, &owner, wait->is_waiting && has_frames(watcher, &owner), wait->from_ns);
}

static void settle_waits(struct lock_watcher *watcher, struct profile_builder *builder, int64_t until_ns)
{
    g_autoptr(GHashTable) waiting_threads = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < watcher->waits->len; i++) {
        const struct queued_wait *wait = wait_at(watcher, i);
        if (wait->is_waiting && wait->lock.futex.value != ~0U)
            g_hash_table_add(waiting_threads, GUINT_TO_POINTER(wait->tally.key.thread.tid));
    }
    guint kept = 0;
    for (guint i = 0; i < watcher->waits->len; i++) {
        struct queued_wait *wait = wait_at(watcher, i);
        if ((int64_t)wait->tally.value.first_ns > until_ns) {
            *wait_at(watcher, kept++) = *wait;
            continue;
        }
        struct waited_lock waited = {
            .key = lock_key(wait),
            .from_ns = wait->from_ns,
            .to_ns = wait->to_ns,
            .first_asleep_ns = wait->lock.first_asleep_ns,
            .sighting = wait->lock.sighting,
            .name = memory_pool_has_room(watcher->pool, 0)
                        ? profile_intern(profile_builder_profile(builder), wait->name)
                        : 0,
            .was_released = wait->lock.was_released && !wait->is_waiting,
            .goes_on = wait->is_waiting,
            .owner = find_owner(watcher, builder, wait, waiting_threads),
        };
        profile_builder_add_lock_wait(builder, &wait->tally, &waited);
        g_free(wait->name);
    }
    g_array_set_size(watcher->waits, kept);
}

/* A hold that has ended since the window did belongs to the next too, whose profile may be another. */
static void settle_holds(struct lock_watcher *watcher, struct profile_builder *builder, int64_t until_ns,
                         bool ends_window)
{
    guint kept = 0;
    for (guint i = 0; i < watcher->holds->len; i++) {
        const struct hold_record *record = &g_array_index(watcher->holds, struct hold_record, i);
        bool is_later = (int64_t)record->span.end_ns > until_ns;
        bool is_due = !is_later || (ends_window && (int64_t)record->span.previous_ns <= until_ns);
        struct lock_holder holder =
            is_due ? make_holder(builder, record, true, record->span.start_ns) : (struct lock_holder){0};
        if (holder.stack)
            lock_join_add_hold(profile_builder_lock_join(builder), &record->span, holder,
                               record->has_history ? &record->history : NULL);
        if (is_later)
            g_array_index(watcher->holds, struct hold_record, kept++) = *record;
    }
    g_array_set_size(watcher->holds, kept);
}

static gboolean age_early_wait(void *key, void *value G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    struct early_wait *early = key;
    bool is_over = !early->is_fresh;
    early->is_fresh = false;
    return is_over;
}

void lock_watcher_settle(struct lock_watcher *watcher, struct profile_builder *builder, int64_t until_ns,
                         bool ends_window)
{
    settle_holds(watcher, builder, until_ns, ends_window);
    settle_waits(watcher, builder, until_ns);
    g_hash_table_remove_all(watcher->owners);
    if (ends_window) {
        g_hash_table_foreach_remove(watcher->early, age_early_wait, NULL);
        lock_names_end_window(watcher->names);
    }
    charge(watcher);
}
