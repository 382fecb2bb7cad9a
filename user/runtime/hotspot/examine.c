#include "runtime/hotspot/examine.h"

#include "base/finding.h"
#include "runtime/hotspot/attach/attach.h"
#include "runtime/hotspot/jvm.h"

static bool flag_is(const struct jvm *jvm, const char *name, bool value)
{
    bool found;
    return jvm_read_flag(jvm, name, &found) && found == value;
}

static void examine_attach(GString *out, pid_t pid, const struct jvm *jvm)
{
    g_autoptr(GError) cause = NULL;
    if (!jvm_attach_check(pid, &cause))
        finding_add(out, VERDICT_NO, "attach",
                    "%s; recording needs none, but thread dumps and 'hearth time -p' do", cause->message);
    else if (flag_is(jvm, "EnableDynamicAgentLoading", false))
        finding_add(out, VERDICT_HINT, "attach",
                    "safe for thread dumps; 'hearth time -p' needs -XX:+EnableDynamicAgentLoading");
    else
        finding_add(out, VERDICT_OK, "attach", "safe, for thread dumps and 'hearth time'");
}

static void examine_hotspot(GString *out, pid_t pid)
{
    g_autoptr(GError) cause = NULL;
    AUTO(jvm) jvm = jvm_find(pid, &cause);
    if (!jvm || jvm_state(jvm) == JVM_STARTING) {
        finding_add(out, VERDICT_HINT, "HotSpot", "%s",
                    jvm ? "it is still starting; ask again" : cause->message);
        return;
    }
    if (jvm_state(jvm) != JVM_RECOGNISED) {
        finding_add(out, VERDICT_NO, "HotSpot",
                    "%s, so Java frames will be missing; start it with "
                    "-XX:+PreserveFramePointer and record with --java perfmap",
                    jvm_problem(jvm));
    } else {
        finding_add(out, VERDICT_OK, "HotSpot",
                    "%s: interpreted, compiled and inlined frames are read from the JVM's "
                    "own tables, with no flag or agent",
                    jvm_release(jvm));
        if (flag_is(jvm, "DebugNonSafepoints", false))
            finding_add(out, VERDICT_HINT, "inlining",
                        "inlined methods and lines are known only at safepoints; "
                        "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints makes them exact");
    }
    examine_attach(out, pid, jvm);
}

static void examine_openj9(GString *out, const struct examined_process *process)
{
    pid_t pid = process->pid;
    finding_add(
        out, VERDICT_HINT, "OpenJ9",
        "only the innermost compiled method is seen, above [incomplete]; a javacore has whole stacks");
    if (process->has_perf_map(pid))
        finding_add(out, VERDICT_OK, "perf map", "found, so compiled methods are named");
    else
        finding_add(out, VERDICT_NO, "perf map",
                    "none, so compiled methods have no names; start it with -XX:+PerfTool "
                    "(in older releases -Xjit:perfTool)");
    g_auto(GStrv) arguments = procfs_read_cmdline(pid, NULL);
    if (!arguments || !g_strv_contains((const char **)arguments, "-Xlp:codecache:pagesize=4k"))
        finding_add(out, VERDICT_HINT, "code cache",
                    "in large pages it may not be matched with the perf map; "
                    "-Xlp:codecache:pagesize=4k keeps it in small ones");
    g_autoptr(GError) cause = NULL;
    bool safe = jvm_check_signal(pid, JVM_VENDOR_OPENJ9, &cause);
    finding_add(out, safe ? VERDICT_OK : VERDICT_NO, "javacore", "%s",
                safe ? "it can be asked for one safely" : cause->message);
}

bool hotspot_examine(GString *out, const struct examined_process *process)
{
    enum jvm_vendor vendor = jvm_vendor_of(process->pid);
    if (vendor == JVM_VENDOR_HOTSPOT)
        examine_hotspot(out, process->pid);
    else if (vendor == JVM_VENDOR_OPENJ9)
        examine_openj9(out, process);
    return vendor != JVM_VENDOR_NONE;
}
