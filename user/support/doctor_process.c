/* The doctor's look at one process: its runtime, and each file of its code. */
#include "support/doctor.h"

#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "object/unwind/unwind_table.h"
#include "process/mapped_code.h"
#include "runtime/hotspot/attach/attach.h"
#include "runtime/hotspot/jvm.h"
#include "runtime/perf_map/file.h"

enum {
    COMM_BYTES = 16,
    /* Below this share of its code, a file has only the names that it exports. */
    WELL_NAMED_PERCENT = 85,
    /* In a smaller file, start-up code and padding would count for too much. */
    SMALL_FILE_BYTES = 16 << 10,
};

/* Runtimes whose own functions are named only through a perf map. */
static const struct {
    const char *file_glob, *name, *advice;
} runtimes[] = {
    {"node", "Node.js", "start it with --perf-basic-prof --interpreted-frames-native-stack"},
    {"libnode.so*", "Node.js", "start it with --perf-basic-prof --interpreted-frames-native-stack"},
    {"*python3*", "Python", "from Python 3.12 on, start it with -X perf"},
    {"libcoreclr.so", ".NET", "start it with DOTNET_PerfMapEnabled=1"},
    {"beam.smp", "Erlang", "start it with +JPperf true"},
};

static bool has_perf_map(pid_t pid)
{
    struct perf_map_file file;
    struct stat status;
    perf_map_file_init(&file, pid);
    AUTO_FD fd = perf_map_file_open(&file, &status);
    bool found = fd >= 0 && !perf_map_file_is_stale(&file, &status);
    perf_map_file_clear(&file);
    return found;
}

static bool flag_is(const struct jvm *jvm, const char *name, bool value)
{
    bool found;
    return jvm_read_flag(jvm, name, &found) && found == value;
}

static void examine_attach(GString *out, pid_t pid, const struct jvm *jvm)
{
    g_autoptr(GError) cause = NULL;
    if (!jvm_attach_check(pid, &cause))
        doctor_say(out, VERDICT_NO, "attach",
                   "%s; recording needs none, but thread dumps and 'hearth time -p' do", cause->message);
    else if (flag_is(jvm, "EnableDynamicAgentLoading", false))
        doctor_say(out, VERDICT_HINT, "attach",
                   "safe for thread dumps; 'hearth time -p' needs -XX:+EnableDynamicAgentLoading");
    else
        doctor_say(out, VERDICT_OK, "attach", "safe, for thread dumps and 'hearth time'");
}

static void examine_hotspot(GString *out, pid_t pid)
{
    g_autoptr(GError) cause = NULL;
    AUTO(jvm) jvm = jvm_find(pid, &cause);
    if (!jvm || jvm_state(jvm) == JVM_STARTING) {
        doctor_say(out, VERDICT_HINT, "HotSpot", "%s",
                   jvm ? "it is still starting; ask again" : cause->message);
        return;
    }
    if (jvm_state(jvm) != JVM_RECOGNISED) {
        doctor_say(out, VERDICT_NO, "HotSpot",
                   "%s, so Java frames will be missing; start it with "
                   "-XX:+PreserveFramePointer and record with --java perfmap",
                   jvm_problem(jvm));
    } else {
        doctor_say(out, VERDICT_OK, "HotSpot",
                   "%s: interpreted, compiled and inlined frames are read from the JVM's "
                   "own tables, with no flag or agent",
                   jvm_release(jvm));
        if (flag_is(jvm, "DebugNonSafepoints", false))
            doctor_say(out, VERDICT_HINT, "inlining",
                       "inlined methods and lines are known only at safepoints; "
                       "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints makes them exact");
    }
    examine_attach(out, pid, jvm);
}

static void examine_openj9(GString *out, pid_t pid)
{
    doctor_say(out, VERDICT_HINT, "OpenJ9",
               "only the innermost compiled method is seen, above [incomplete]; a javacore has whole stacks");
    if (has_perf_map(pid))
        doctor_say(out, VERDICT_OK, "perf map", "found, so compiled methods are named");
    else
        doctor_say(out, VERDICT_NO, "perf map",
                   "none, so compiled methods have no names; start it with -XX:+PerfTool "
                   "(in older releases -Xjit:perfTool)");
    g_auto(GStrv) arguments = procfs_read_cmdline(pid, NULL);
    if (!arguments || !g_strv_contains((const char **)arguments, "-Xlp:codecache:pagesize=4k"))
        doctor_say(out, VERDICT_HINT, "code cache",
                   "in large pages it may not be matched with the perf map; "
                   "-Xlp:codecache:pagesize=4k keeps it in small ones");
    g_autoptr(GError) cause = NULL;
    bool safe = jvm_check_signal(pid, JVM_VENDOR_OPENJ9, &cause);
    doctor_say(out, safe ? VERDICT_OK : VERDICT_NO, "javacore", "%s",
               safe ? "it can be asked for one safely" : cause->message);
}

static void examine_other_runtime(GString *out, pid_t pid, const struct mapped_code *code)
{
    const char *name = code->anonymous_bytes ? "generated code" : NULL,
               *advice = "have its runtime write /tmp/perf-PID.map";
    for (guint i = 0; i < code->files->len; i++) {
        const char *base = strrchr(((struct mapped_code_file *)code->files->pdata[i])->path, '/') + 1;
        for (size_t j = 0; j < G_N_ELEMENTS(runtimes); j++) {
            if (g_pattern_match_simple(runtimes[j].file_glob, base)) {
                name = runtimes[j].name;
                advice = runtimes[j].advice;
            }
        }
    }
    if (has_perf_map(pid))
        doctor_say(out, VERDICT_OK, name ? name : "generated code",
                   "walked by frame pointer, and named from its perf map");
    else if (name)
        doctor_say(out, VERDICT_HINT, name, "it has no perf map, so only native functions are named; %s",
                   advice);
}

struct coverage {
    GHashTable *offsets; /* so that aliases count once */
    uint64_t bytes;
    bool has_local_names;
};

static void cover(const char *name, const char *demangled, uint64_t offset, uint64_t size, void *data)
{
    (void)demangled;
    struct coverage *coverage = data;
    /* The compiler's start-up code has this function, and never exports it. */
    coverage->has_local_names |= strcmp(name, "frame_dummy") == 0;
    if (g_hash_table_add(coverage->offsets, GSIZE_TO_POINTER(offset)))
        coverage->bytes += size;
}

static void examine_file(GString *out, pid_t pid, int root_fd, const struct mapped_code_file *file)
{
    const char *base = strrchr(file->path, '/') + 1;
    g_autoptr(GError) cause = NULL;
    int fd = mapped_code_open(pid, file, &cause);
    AUTO(object_file) object = fd < 0 ? NULL : object_file_open(fd, file->path, root_fd, &cause);
    AUTO(unwind_table) table = object ? unwind_table_build(object, &cause) : NULL;
    if (!table) {
        doctor_say(out, VERDICT_NO, base, "%s", cause->message);
        return;
    }
    g_autoptr(GHashTable) offsets = g_hash_table_new(NULL, NULL);
    struct coverage coverage = {.offsets = offsets};
    object_file_for_each_function(object, cover, &coverage);
    uint64_t code_bytes = MAX(file->end - file->start, 1);
    bool named = coverage.has_local_names || coverage.bytes >= code_bytes / 100 * WELL_NAMED_PERCENT ||
                 (code_bytes <= SMALL_FILE_BYTES && coverage.bytes > 0);
    const char *walk = object_file_is_go(object) ? "Go: walked by its own tables"
                       : table->row_count        ? "walked by its unwind tables"
                                                 : "no unwind tables, so it needs -fno-omit-frame-pointer";
    doctor_say(out, named && table->row_count ? VERDICT_OK : VERDICT_HINT, base, "%s; %s%s", walk,
               named ? "named from its symbols"
                     : "stripped, so install its debug symbols or set DEBUGINFOD_URLS",
               file->deleted ? " (the file is deleted, which does no harm)" : "");
}

static bool check_readable(pid_t pid, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", pid);
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return fail(error, "there is no process with PID %d", pid);
    return fd >= 0 || errno != EACCES || fail(error, "process %d may not be read; run hearth with sudo", pid);
}

bool doctor_examine_process(GString *out, pid_t pid, GError **error)
{
    if (!check_readable(pid, error))
        return false;
    g_autofree char *name = procfs_read(pid, "comm", COMM_BYTES, NULL, error);
    g_auto(MappedCode) code = {0};
    if (!name || !mapped_code_read(pid, &code, error))
        return false;
    g_autofree char *shown = text_printable(g_strchomp(name));
    g_string_append_printf(out, "Process %d (%s)\n", pid, shown);
    if (code.files->len == 0) {
        doctor_say(out, VERDICT_OK, "code", "none of its own: it is a kernel thread, or has exited");
        return true;
    }
    enum jvm_vendor vendor = jvm_vendor_of(pid);
    if (vendor == JVM_VENDOR_HOTSPOT)
        examine_hotspot(out, pid);
    else if (vendor == JVM_VENDOR_OPENJ9)
        examine_openj9(out, pid);
    else
        examine_other_runtime(out, pid, &code);
    AUTO_FD root_fd = procfs_open_root(pid, NULL);
    for (guint i = 0; i < code.files->len; i++)
        examine_file(out, pid, root_fd, code.files->pdata[i]);
    return true;
}
