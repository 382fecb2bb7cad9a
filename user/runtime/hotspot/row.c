/* HotSpot's row of the table. It also takes OpenJ9, whose code only a perf map names. */
#include "runtime/runtime.h"

#include "base/clock.h"
#include "base/guard.h"
#include "base/notice.h"
#include "include/runtime/hotspot/word.h"
#include "runtime/hotspot/examine.h"
#include "runtime/hotspot/frames.h"
#include "runtime/hotspot/locks.h"
#include "runtime/hotspot/memory/probe_sites.h"
#include "runtime/hotspot/memory/watch.h"
#include "runtime/hotspot/thread_name_cache.h"

/* A JVM has its interpreter within moments of running its first generated code. */
#define START_UP_NS (20 * NS_PER_S)

/* Giving a running method's address to another takes a collection and a load or a compilation. A JVM that has
 * just started has nothing to free, and is the one whose stacks wait longest, for its libraries' tables. */
#define REUSE_NS (5 * NS_PER_MS)
#define YOUTH_NS (2 * NS_PER_S)
/* For one that has had no collection, since a busy machine slows it too. Until JDK 20 a sweeper frees code
 * without one, so there is a limit. */
#define SLOW_YOUTH_NS (20 * NS_PER_S)

/* For the names that all JVMs' code has been given. One busy Tomcat needs about 3 MiB. */
#define MOST_NAME_BYTES ((size_t)256 << 20)

struct hotspot_reader {
    struct runtime_reader base;
    size_t name_bytes; /* as the pool has been charged */
    GPtrArray *jvms;   /* all that are open */
    struct notice_set *notices;
};

struct java_process {
    struct attachment base;
    struct jvm *jvm; /* these two are NULL unless it is readable */
    struct thread_name_cache *thread_name_cache;
    struct memory_watch *memory_watch; /* also NULL if no chosen event has readings */
    int64_t found_ns;
};

static struct java_process *java_of(const struct attachment *attachment)
{
    return (struct java_process *)attachment;
}

static struct hotspot_reader *reader_of(const struct java_process *java)
{
    return (struct hotspot_reader *)java->base.reader;
}

static bool wants_perf_map(const struct java_process *java)
{
    return java->base.reader->host->java_perf_map;
}

static unsigned recognise(const char *path)
{
    return jvm_library_at(path);
}

static struct runtime_reader *create(const struct runtime_host *host)
{
    struct hotspot_reader *reader = g_new(struct hotspot_reader, 1);
    *reader = (struct hotspot_reader){
        .base = {host, .uses_walker = !host->java_perf_map},
        .jvms = g_ptr_array_new(),
        .notices = notice_set_create("more JVMs cannot be read, and will not be named here"),
    };
    return &reader->base;
}

static void destroy(struct runtime_reader *base)
{
    struct hotspot_reader *reader = (struct hotspot_reader *)base;
    g_ptr_array_unref(reader->jvms);
    notice_set_destroy(reader->notices);
    g_free(reader);
}

/* Once for each kind of trouble, however many JVMs have it. Takes over `trouble`. */
static void tell_of_trouble(const struct java_process *java, char *trouble)
{
    g_autofree char *subject = g_strdup_printf("the JVM of process %d ", java->base.process->pid);
    notice_once(reader_of(java)->notices, subject, trouble);
}

static struct jvm *open_jvm(struct java_process *java, const struct mapping *library)
{
    const struct runtime_host *host = java->base.reader->host;
    struct process *process = java->base.process;
    struct object_file *object = host->load_file(host, process, library);
    uint64_t load_bias;
    if (process->replaced || !object ||
        !object_file_load_bias(object, library->start, library->file_offset, &load_bias))
        return NULL;
    unsigned setbacks = guard_setbacks();
    struct jvm *jvm = jvm_open(process->pid, object, load_bias, NULL);
    if (guard_setbacks() != setbacks) {
        tell_of_trouble(java, g_strdup_printf("cannot be read for now, so its methods have no names: %s",
                                              guard_last_setback() == ETIME
                                                  ? "its library or its memory does not answer"
                                                  : g_strerror(guard_last_setback())));
        jvm_destroy(jvm);
        return NULL;
    }
    if (!jvm && process_still_runs(process))
        tell_of_trouble(java, g_strdup("does not let hearth read its memory, so its methods have no names; "
                                       "that needs CAP_SYS_PTRACE"));
    if (jvm && host->read_events)
        java->memory_watch = memory_watch_create(host, jvm, object, load_bias);
    return jvm;
}

/* If that fails, the programs go on asking, and the name is read here each time. */
static void publish_name_place(struct jvm_name_key key, const struct jvm_name_place *place, void *reader)
{
    const struct runtime_host *host = ((struct runtime_reader *)reader)->host;
    host->publish(host, "name_places", &key, sizeof(key), place, sizeof(*place));
}

static struct attachment *attach(struct runtime_reader *reader, struct process *process,
                                 const struct mapping *library)
{
    struct java_process *java = g_new(struct java_process, 1);
    *java = (struct java_process){.base = {.reader = reader, .process = process},
                                  .found_ns = clock_monotonic_ns()};
    java->jvm = open_jvm(java, library);
    if (java->jvm) {
        java->base.is_readable = true;
        java->thread_name_cache =
            thread_name_cache_create(java->jvm, process->pid, publish_name_place, reader);
        g_ptr_array_add(reader_of(java)->jvms, java->jvm);
    }
    return &java->base;
}

static size_t name_bytes_of(const struct jvm *jvm)
{
    return jvm && jvm_sites(jvm) ? sites_memory_bytes(jvm_sites(jvm)) : 0;
}

static void recharge_names(struct hotspot_reader *reader, size_t old_bytes, size_t new_bytes)
{
    memory_pool_recharge(reader->base.host->name_pool, &reader->name_bytes,
                         reader->name_bytes - old_bytes + new_bytes);
}

static void detach(struct attachment *attachment)
{
    struct java_process *java = java_of(attachment);
    recharge_names(reader_of(java), name_bytes_of(java->jvm), 0);
    g_ptr_array_remove_fast(reader_of(java)->jvms, java->jvm);
    memory_watch_destroy(java->memory_watch);
    thread_name_cache_destroy(java->thread_name_cache);
    jvm_destroy(java->jvm);
    g_free(java);
}

static bool read_layout(struct attachment *attachment, struct code_layout *layout)
{
    const struct java_process *java = java_of(attachment);
    jvm_refresh(java->jvm, false);
    if (wants_perf_map(java) || jvm_state(java->jvm) != JVM_RECOGNISED)
        return false;
    *layout = jvm_code_layout(java->jvm);
    return true;
}

/* Without that flag the register may point at any older frame, and a walk by it would skip frames unseen. */
static struct code_layout fall_back(const struct java_process *java, const char *problem)
{
    bool preserved = false;
    jvm_read_flag(java->jvm, "PreserveFramePointer", &preserved);
    const char *ending =
        "stacks end at the innermost Java frame unless it runs with -XX:+PreserveFramePointer";
    if (problem)
        tell_of_trouble(
            java, g_strdup_printf("is not recognised (%s), so its methods are named from its perf map%s%s",
                                  problem, preserved ? "" : ", and ", preserved ? "" : ending));
    else if (!preserved)
        tell_of_trouble(java, g_strconcat("is walked by frame pointer, so ", ending, NULL));
    return (struct code_layout){.generated = preserved ? GENERATED_HAS_FRAME_POINTER : GENERATED_ENDS_WALK};
}

/* Before it has an interpreter, a JVM runs a few stubs, such as the one that examines the CPU. No perf map
 * would name them. */
static struct code_layout layout_while_starting(const struct jvm *jvm)
{
    return (struct code_layout){.generated = jvm_is_alive(jvm) ? GENERATED_UNKNOWN : GENERATED_ENDS_WALK,
                                .unknown_word = word_make(WORD_JAVA_STUB, 0)};
}

static bool choose_layout(struct attachment *attachment, struct code_layout *layout)
{
    const struct java_process *java = java_of(attachment);
    struct jvm *jvm = java->jvm;
    if (jvm)
        jvm_refresh(jvm, true);
    /* OpenJ9's Java frames are on a stack of their own, with no chain. */
    if (!jvm || jvm_state(jvm) == JVM_OPENJ9) {
        *layout = (struct code_layout){.generated = GENERATED_ENDS_WALK};
    } else if (wants_perf_map(java)) {
        *layout = fall_back(java, NULL);
    } else if (jvm_state(jvm) == JVM_UNRECOGNISED) {
        *layout = fall_back(java, jvm_problem(jvm));
    } else if (jvm_state(jvm) == JVM_RECOGNISED) {
        *layout = jvm_code_layout(jvm);
    } else if (clock_monotonic_ns() - java->found_ns > START_UP_NS && jvm_is_alive(jvm)) {
        *layout = fall_back(java, "its interpreter is not as expected");
    } else {
        *layout = layout_while_starting(jvm);
        return false;
    }
    return true;
}

static bool refresh(struct attachment *attachment)
{
    struct jvm *jvm = java_of(attachment)->jvm;
    return !jvm_is_settled(jvm) && jvm_refresh(jvm, true);
}

static bool was_young(const struct java_process *java, int64_t time_ns)
{
    int64_t since_ns = java->base.process->since_ns;
    int64_t age_ns = since_ns ? time_ns - since_ns : INT64_MAX;
    return age_ns < YOUTH_NS || (age_ns < SLOW_YOUTH_NS && !jvm_has_collected(java->jvm));
}

static bool may_walk_copy(const struct attachment *attachment, int64_t time_ns)
{
    return clock_monotonic_ns() - time_ns < REUSE_NS || was_young(java_of(attachment), time_ns);
}

/* The JVM that has the most loses all of its own, and they are read again on need. */
static void keep_names_to_budget(struct hotspot_reader *reader)
{
    struct memory_pool *pool = reader->base.host->name_pool;
    if (reader->name_bytes <= MOST_NAME_BYTES && memory_pool_has_room(pool, 0))
        return;
    const struct jvm *largest = NULL;
    for (guint i = 0; i < reader->jvms->len; i++) {
        if (name_bytes_of(reader->jvms->pdata[i]) > name_bytes_of(largest))
            largest = reader->jvms->pdata[i];
    }
    if (largest) {
        recharge_names(reader, name_bytes_of(largest), 0);
        memory_pool_note_shortage(pool);
        sites_clear(jvm_sites(largest));
    }
}

static size_t name_words(struct attachment *attachment, const __u64 *words, size_t count,
                         struct profile *dictionary, GArray *frames)
{
    const struct java_process *java = java_of(attachment);
    if (!java)
        return symbolize_jvm(NULL, dictionary, words, count, frames);
    struct hotspot_reader *reader = reader_of(java);
    keep_names_to_budget(reader);
    size_t old_bytes = name_bytes_of(java->jvm);
    size_t taken = symbolize_jvm(java->jvm, dictionary, words, count, frames);
    recharge_names(reader, old_bytes, name_bytes_of(java->jvm));
    return taken;
}

static void note_thread(struct attachment *attachment, pid_t tid)
{
    thread_name_cache_note(java_of(attachment)->thread_name_cache, tid);
}

static void note_sleeper(struct attachment *attachment, pid_t tid, int64_t since_ns, int64_t seen_ns)
{
    thread_name_cache_note_sleeper(java_of(attachment)->thread_name_cache, tid, since_ns, seen_ns);
}

static const char *thread_name(struct attachment *attachment, const struct sampled_thread *thread)
{
    return thread_name_cache_find(java_of(attachment)->thread_name_cache, thread);
}

static bool read_memory(struct attachment *attachment, const struct reading_request *request)
{
    const struct java_process *java = java_of(attachment);
    bool is_starting = memory_watch_read(java->memory_watch, request);
    for (const char *trouble; (trouble = memory_watch_next_trouble(java->memory_watch));)
        tell_of_trouble(java, g_strdup(trouble));
    return is_starting;
}

static void read_note(struct attachment *attachment, struct reader note,
                      const struct reading_request *request)
{
    memory_watch_read_note(attachment ? java_of(attachment)->memory_watch : NULL, note, request);
}

static bool find_lock(struct attachment *attachment, struct lock_sleeper *sleeper)
{
    return jvm_find_lock(java_of(attachment)->jvm, sleeper);
}

static char *name_lock(struct attachment *attachment, const struct lock_sighting *lock)
{
    return jvm_name_lock(attachment ? java_of(attachment)->jvm : NULL, lock);
}

static const char *perf_map_advice(const struct java_process *java)
{
    const struct jvm *jvm = java->jvm;
    if (jvm && jvm_state(jvm) == JVM_OPENJ9)
        return "OpenJ9 writes one when it is started with -Xjit:perfTool";
    if (!wants_perf_map(java) && jvm && jvm_state(jvm) == JVM_RECOGNISED)
        return "it is a JVM, but this code is not Java's: a library such as JNA or libffi made it";
    if (!wants_perf_map(java) && (jvm ? !jvm_is_alive(jvm) : !process_still_runs(java->base.process)))
        return "it is a JVM that had ended when hearth came to read it";
    return "from JDK 17, `jcmd PID Compiler.perfmap` writes one, and so does -XX:+UnlockDiagnosticVMOptions "
           "-XX:+DumpPerfMapAtExit";
}

static struct perf_map_habits perf_map_habits(const struct attachment *attachment)
{
    return (struct perf_map_habits){perf_map_advice(java_of(attachment)), .is_dump = true};
}

const struct runtime hotspot_runtime = {
    .recognise = recognise,
    .create = create,
    .destroy = destroy,
    .attach = attach,
    .detach = detach,
    .walker = WALKER_HOTSPOT,
    .read_layout = read_layout,
    .name_words = name_words,
    .choose_layout = choose_layout,
    .refresh = refresh,
    .may_walk_copy = may_walk_copy,
    .library_of_launcher = jvm_library_of_launcher,
    .note_thread = note_thread,
    .note_sleeper = note_sleeper,
    .thread_name = thread_name,
    .read = read_memory,
    .find_probes = hotspot_find_probes,
    .read_note = read_note,
    .find_lock = find_lock,
    .name_lock = name_lock,
    .denies_lock = jvm_denies_lock,
    .perf_map_habits = perf_map_habits,
    .examine = hotspot_examine,
};
