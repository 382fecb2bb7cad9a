#include "capture/tables/java.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"
#include "base/notice.h"
#include "capture/load/skeleton.h"
#include "capture/load/undisturbed.h"
#include "runtime/hotspot/frames.h"

/* A JVM has its interpreter within moments of running its first generated code. */
#define START_UP_NS (20 * NS_PER_S)

/* Giving a running method's address to another takes a collection and a load or a compilation. A JVM that has
 * just started has nothing to free, and is the one whose stacks wait longest, for its libraries' tables. */
#define REUSE_NS (5 * NS_PER_MS)
#define YOUTH_NS (2 * NS_PER_S)
/* For one that has had no collection, since a busy machine slows it too. Until JDK 20 a sweeper frees code
 * without one, so there is a limit. */
#define SLOW_YOUTH_NS (20 * NS_PER_S)

/* Enough for a hundred JVMs of a few builds. */
#define WARM_UP_NS (2 * NS_PER_S)

/* For the names that all JVMs' code has been given. One busy Tomcat needs about 3 MiB. */
#define CONTINUOUS_NAME_BYTES ((size_t)16 << 20)
#define NAME_BYTES ((size_t)256 << 20)

/* A process that has run generated code, be it a JVM or not. */
struct runtime {
    uint64_t id;      /* its key in the map of layouts */
    bool is_searched; /* for a JVM's library, among the mappings that it has now */
    bool has_library;
    struct jvm *jvm;
    struct thread_name_cache *thread_name_cache;
    int64_t found_ns;
    const struct jvm_layout *published; /* what the map holds for it */
};

struct java {
    struct code_tables *tables;
    struct process_table *processes;
    struct walkers *walkers;
    int layouts_fd;
    int name_places_fd;
    bool has_failed_to_publish;
    bool wants_perf_map;
    size_t name_budget_bytes;
    size_t name_bytes;
    GHashTable *runtimes; /* by struct process */
    GHashTable *said;     /* the notices given so far */
    struct jvm_layout frame_pointer;
    struct jvm_layout innermost;
    struct jvm_layout unknown_code;
};

static void destroy_runtime(void *data)
{
    struct runtime *runtime = data;
    thread_name_cache_destroy(runtime->thread_name_cache);
    jvm_destroy(runtime->jvm);
    g_free(runtime);
}

struct java *java_create(struct code_tables *tables, struct process_table *processes,
                         const struct programs *programs, const struct capture_options *options)
{
    struct java *java = g_new(struct java, 1);
    *java = (struct java){
        .tables = tables,
        .processes = processes,
        .walkers = programs_walkers(programs),
        .layouts_fd = bpf_map__fd(programs_skeleton(programs)->maps.layouts),
        .name_places_fd = bpf_map__fd(programs_skeleton(programs)->maps.name_places),
        .wants_perf_map = options->java_perf_map,
        .name_budget_bytes = options->continuous ? CONTINUOUS_NAME_BYTES : NAME_BYTES,
        .runtimes = g_hash_table_new_full(NULL, NULL, NULL, destroy_runtime),
        .said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .frame_pointer.walk = JVM_WALK_FRAME_POINTER,
        .innermost.walk = JVM_WALK_INNERMOST,
        .unknown_code.walk = JVM_WALK_UNKNOWN_CODE,
    };
    return java;
}

void java_destroy(struct java *java)
{
    if (!java)
        return;
    g_hash_table_unref(java->runtimes);
    g_hash_table_unref(java->said);
    g_free(java);
}

void java_expect(struct java *java)
{
    if (!java->wants_perf_map)
        walkers_request(java->walkers, WALKER_HOTSPOT);
}

/* Once for each kind of trouble, however many JVMs have it. Takes over `trouble`. */
static void say_once(struct java *java, const struct process *process, char *trouble)
{
    enum {
        MOST_NOTICES = 16
    };
    if (g_hash_table_size(java->said) >= MOST_NOTICES || g_hash_table_contains(java->said, trouble)) {
        g_free(trouble);
        return;
    }
    notice("the JVM of process %d %s", process->pid, trouble);
    g_hash_table_add(java->said, trouble);
}

static enum jvm_library library_of(const struct mapping *mapping)
{
    return mapping->file ? jvm_library_at(mapping->file->reference.path) : JVM_LIBRARY_NONE;
}

static const struct mapping *find_library(struct java *java, struct process *process)
{
    size_t count;
    const struct mapping *mappings = process_table_mappings(java->processes, process, &count), *found = NULL;
    for (size_t i = 0; i < count; i++) {
        if (library_of(&mappings[i]) >= (found ? library_of(found) : JVM_LIBRARY_LIBJVM))
            found = &mappings[i];
    }
    return found;
}

static struct jvm *open_jvm(struct java *java, const struct process *process, const struct mapping *library)
{
    const struct code_file *file = code_tables_for_mapping(java->tables, process->pid, library);
    uint64_t load_bias;
    if (process->replaced || !file || !file->object ||
        !object_file_load_bias(file->object, library->start, library->file_offset, &load_bias))
        return NULL;
    struct jvm *jvm = jvm_open(process->pid, file->object, load_bias, NULL);
    if (!jvm && process_still_runs(process))
        say_once(java, process,
                 g_strdup("does not let hearth read its memory, so its methods have no names; "
                          "that needs CAP_SYS_PTRACE"));
    return jvm;
}

/* If that fails, the programs go on asking, and the name is read here each time. */
static void publish_name_place(struct jvm_name_key key, const struct jvm_name_place *place, void *java)
{
    UNDISTURBED;
    bpf_map_update_elem(((struct java *)java)->name_places_fd, &key, place, BPF_ANY);
}

static void search(struct java *java, struct process *process, struct runtime *runtime)
{
    const struct mapping *library = find_library(java, process);
    if (library)
        java_expect(java);
    runtime->is_searched = true;
    runtime->has_library = library != NULL;
    runtime->found_ns = clock_monotonic_ns();
    runtime->jvm = library ? open_jvm(java, process, library) : NULL;
    runtime->thread_name_cache =
        runtime->jvm ? thread_name_cache_create(runtime->jvm, process->pid, publish_name_place, java) : NULL;
}

/* Without that flag the register may point at any older frame, and a walk by it would skip frames unseen. */
static const struct jvm_layout *fall_back(struct java *java, const struct process *process,
                                          const struct jvm *jvm, const char *problem)
{
    bool preserved = false;
    jvm_read_flag(jvm, "PreserveFramePointer", &preserved);
    const char *ending =
        "stacks end at the innermost Java frame unless it runs with -XX:+PreserveFramePointer";
    if (problem)
        say_once(java, process,
                 g_strdup_printf("is not recognised (%s), so its methods are named from its perf map%s%s",
                                 problem, preserved ? "" : ", and ", preserved ? "" : ending));
    else if (!preserved)
        say_once(java, process, g_strconcat("is walked by frame pointer, so ", ending, NULL));
    return preserved ? &java->frame_pointer : &java->innermost;
}

/* NULL while a JVM is too young to tell. */
static const struct jvm_layout *choose_layout(struct java *java, const struct process *process,
                                              const struct runtime *runtime)
{
    if (!runtime->jvm)
        return runtime->has_library ? &java->innermost : &java->frame_pointer;
    jvm_refresh(runtime->jvm, true);
    enum jvm_state state = jvm_state(runtime->jvm);
    /* Its Java frames are on a stack of their own, with no chain. */
    if (state == JVM_OPENJ9)
        return &java->innermost;
    if (java->wants_perf_map || state == JVM_UNRECOGNISED)
        return fall_back(java, process, runtime->jvm,
                         java->wants_perf_map ? NULL : jvm_problem(runtime->jvm));
    if (state == JVM_STARTING && clock_monotonic_ns() - runtime->found_ns > START_UP_NS &&
        jvm_is_alive(runtime->jvm))
        return fall_back(java, process, runtime->jvm, "its interpreter is not as expected");
    return jvm_layout(runtime->jvm);
}

/* Returns 0 or an errno. A layout that cannot be stored takes the one before it away too. */
static int store_layout(int layouts_fd, uint64_t id, const struct jvm_layout *layout)
{
    UNDISTURBED;
    int failure = layout ? -bpf_map_update_elem(layouts_fd, &id, layout, BPF_ANY) : 0;
    if (layout && !failure)
        return 0;
    int deletion = -bpf_map_delete_elem(layouts_fd, &id);
    return failure ? failure : deletion == ENOENT ? 0 : deletion;
}

/* While a process has no layout, the programs send its stacks here, and each of them leads to another try. */
static void publish(struct java *java, struct runtime *runtime, const struct jvm_layout *layout)
{
    int failure = store_layout(java->layouts_fd, runtime->id, layout);
    runtime->published = failure ? NULL : layout;
    if (!failure || java->has_failed_to_publish)
        return;
    java->has_failed_to_publish = true;
    notice(
        "cannot tell the kernel how to walk a process's generated code (%s); until that succeeds, its stacks "
        "are walked late and may be incomplete",
        failure == E2BIG ? "too many processes run such code" : g_strerror(failure));
}

static struct runtime *runtime_of(struct java *java, struct process *process)
{
    struct runtime *runtime = g_hash_table_lookup(java->runtimes, process);
    if (!runtime) {
        runtime = g_new0(struct runtime, 1);
        g_hash_table_insert(java->runtimes, process, runtime);
    }
    return runtime;
}

/* A file with no table sends its stacks to user space, where those of a JVM may come too late. */
static void load_tables(struct java *java, struct process *process)
{
    size_t count;
    const struct mapping *mappings = process_table_mappings(java->processes, process, &count);
    for (size_t i = 0; i < count; i++)
        code_tables_for_mapping(java->tables, process->pid, &mappings[i]);
}

void java_warm_up(struct java *java, struct process *process)
{
    if (!find_library(java, process))
        return;
    struct runtime *runtime = runtime_of(java, process);
    if (!runtime->is_searched)
        search(java, process, runtime);
    if (!runtime->jvm)
        return;
    jvm_refresh(runtime->jvm, false);
    if (java->wants_perf_map || runtime->published || !jvm_layout(runtime->jvm))
        return;
    load_tables(java, process);
    runtime->id = (uint64_t)process->pid;
    publish(java, runtime, jvm_layout(runtime->jvm));
}

struct round {
    struct java *java;
    int64_t deadline_ns;
};

static void warm_up_in_time(struct process *process, void *data)
{
    const struct round *round = data;
    if (process->watched && process->scanned_ns && clock_monotonic_ns() < round->deadline_ns)
        java_warm_up(round->java, process);
}

void java_warm_up_running(struct java *java)
{
    process_table_for_each(java->processes, warm_up_in_time,
                           &(struct round){java, clock_monotonic_ns() + WARM_UP_NS});
}

static bool was_young(struct java *java, const struct process *process, int64_t time_ns)
{
    const struct runtime *runtime = g_hash_table_lookup(java->runtimes, process);
    int64_t age_ns = process->since_ns ? time_ns - process->since_ns : INT64_MAX;
    return age_ns < YOUTH_NS || (age_ns < SLOW_YOUTH_NS && !jvm_has_collected(runtime->jvm));
}

const struct jvm_layout *java_layout_for_past(struct java *java, const struct jvm_layout *layout,
                                              const struct process *process, int64_t time_ns)
{
    bool is_recent = clock_monotonic_ns() - time_ns < REUSE_NS;
    if (layout->walk != JVM_WALK_HOTSPOT || is_recent || was_young(java, process, time_ns))
        return layout;
    return &java->unknown_code;
}

const struct jvm_layout *java_layout(struct java *java, struct process *process, uint64_t id)
{
    struct runtime *runtime = runtime_of(java, process);
    if (runtime->published)
        return runtime->published;
    runtime->id = id;
    if (!runtime->is_searched)
        search(java, process, runtime);
    const struct jvm_layout *layout = choose_layout(java, process, runtime);
    /* Before it has an interpreter, a JVM runs a few stubs, such as the one that examines the CPU. No perf
     * map would name them. */
    if (!layout)
        return jvm_is_alive(runtime->jvm) ? &java->unknown_code : &java->innermost;
    publish(java, runtime, layout);
    if (layout->walk == JVM_WALK_HOTSPOT && runtime->published)
        load_tables(java, process);
    return layout;
}

void java_note_mapping(struct java *java, struct process *process, const struct mapping_report *report)
{
    struct runtime *runtime = g_hash_table_lookup(java->runtimes, process);
    bool is_jvm = runtime && runtime->jvm;
    if (!report->file.path || (!is_jvm && jvm_library_at(report->file.path) == JVM_LIBRARY_NONE))
        return;
    java_expect(java);
    /* A program that has run other generated code may load a JVM later. */
    if (runtime && !is_jvm) {
        runtime->is_searched = false;
        publish(java, runtime, NULL);
    }
    const struct mapping *mapping =
        process_table_find_mapping(java->processes, process, report->start, report->time_ns);
    if (mapping)
        code_tables_for_mapping(java->tables, process->pid, mapping);
}

void java_note_thread(struct java *java, struct process *process, pid_t tid)
{
    const struct runtime *runtime = g_hash_table_lookup(java->runtimes, process);
    if (runtime && runtime->thread_name_cache)
        thread_name_cache_note(runtime->thread_name_cache, tid);
}

void java_note_sleeper(struct java *java, struct process *process, pid_t tid, int64_t since_ns,
                       int64_t seen_ns)
{
    const struct runtime *runtime = g_hash_table_lookup(java->runtimes, process);
    if (runtime && runtime->thread_name_cache)
        thread_name_cache_note_sleeper(runtime->thread_name_cache, tid, since_ns, seen_ns);
}

const char *java_thread_name(struct java *java, struct process *process, const struct sampled_thread *thread)
{
    const struct runtime *runtime = g_hash_table_lookup(java->runtimes, process);
    return runtime && runtime->thread_name_cache ? thread_name_cache_find(runtime->thread_name_cache, thread)
                                                 : NULL;
}

static size_t name_bytes_of(const struct runtime *runtime)
{
    return runtime->jvm && jvm_sites(runtime->jvm) ? sites_memory_bytes(jvm_sites(runtime->jvm)) : 0;
}

void java_forget_process(struct java *java, struct process *process)
{
    struct runtime *runtime = g_hash_table_lookup(java->runtimes, process);
    if (!runtime)
        return;
    java->name_bytes -= name_bytes_of(runtime);
    publish(java, runtime, NULL);
    g_hash_table_remove(java->runtimes, process);
}

/* The JVM that has the most loses all of its own, and they are read again on need. */
static void keep_names_to_budget(struct java *java)
{
    if (java->name_bytes <= java->name_budget_bytes)
        return;
    const struct runtime *largest = NULL;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, java->runtimes);
    for (void *runtime; g_hash_table_iter_next(&iterator, NULL, &runtime);) {
        if (name_bytes_of(runtime) > (largest ? name_bytes_of(largest) : 0))
            largest = runtime;
    }
    if (largest) {
        java->name_bytes -= name_bytes_of(largest);
        sites_clear(jvm_sites(largest->jvm));
    }
}

size_t java_name_words(struct java *java, struct process *process, const __u64 *words, size_t count,
                       struct profile *dictionary, GArray *frames)
{
    struct runtime *runtime = g_hash_table_lookup(java->runtimes, process);
    if (!runtime || !runtime->jvm)
        return symbolize_jvm(NULL, dictionary, words, count, frames);
    if (!jvm_is_settled(runtime->jvm) && jvm_refresh(runtime->jvm, true))
        publish(java, runtime, jvm_layout(runtime->jvm));

    keep_names_to_budget(java);
    java->name_bytes -= name_bytes_of(runtime);
    size_t taken = symbolize_jvm(runtime->jvm, dictionary, words, count, frames);
    java->name_bytes += name_bytes_of(runtime);
    return taken;
}

const char *java_perf_map_advice(struct java *java, struct process *process)
{
    const struct runtime *runtime = g_hash_table_lookup(java->runtimes, process);
    if (!runtime || !runtime->has_library)
        return NULL;
    if (runtime->jvm && jvm_state(runtime->jvm) == JVM_OPENJ9)
        return "OpenJ9 writes one when it is started with -Xjit:perfTool";
    if (!java->wants_perf_map && runtime->jvm && jvm_state(runtime->jvm) == JVM_RECOGNISED)
        return "it is a JVM, but this code is not Java's: a library such as JNA or libffi made it";
    if (!java->wants_perf_map && (runtime->jvm ? !jvm_is_alive(runtime->jvm) : !process_still_runs(process)))
        return "it is a JVM that had ended when hearth came to read it";
    return "from JDK 17, `jcmd PID Compiler.perfmap` writes one, and so does -XX:+UnlockDiagnosticVMOptions "
           "-XX:+DumpPerfMapAtExit";
}
