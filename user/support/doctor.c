#include "support/doctor.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "capture/capture.h"
#include "capture/kernel/machine.h"
#include "capture/kernel/permission.h"
#include "process/members.h"
#include "process/procfs.h"
#include "support/trial.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

enum {
    /* The kernel's default. Each CPU takes several, and each mapped file one. */
    AMPLE_DESCRIPTORS = 4096
};

static void examine_kernel(GString *out)
{
    struct utsname system;
    uname(&system);
    g_autoptr(GError) danger = NULL;
    if (!machine_check_safe(&danger))
        finding_add(out, VERDICT_NO, "kernel", "%s", danger->message);
    else
        finding_add(out, VERDICT_OK, "kernel", "Linux %s on %s", system.release, system.machine);

    if (access(BTF_PATH, R_OK) == 0)
        finding_add(out, VERDICT_OK, "BTF", BTF_PATH);
    else
        finding_add(out, VERDICT_NO, "BTF",
                    BTF_PATH " is missing; mount /sys, or use a kernel with CONFIG_DEBUG_INFO_BTF=y");
}

/* Adds the check's error, or else `fine`. */
static bool examine(GString *out, const char *subject, bool (*check)(GError **), const char *fine)
{
    g_autoptr(GError) cause = NULL;
    bool passed = check(&cause);
    finding_add(out, passed ? VERDICT_OK : VERDICT_NO, subject, "%s", passed ? fine : cause->message);
    return passed;
}

static void examine_other_capabilities(GString *out)
{
    static const struct {
        unsigned number;
        const char *name, *consequence;
    } wanted[] = {
        {CAP_SYS_PTRACE, "CAP_SYS_PTRACE",
         "other users' processes cannot be read, so their frames have no names"},
        {CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH", "other users' private files and memory cannot be read"},
        {CAP_CHECKPOINT_RESTORE, "CAP_CHECKPOINT_RESTORE", "deleted and replaced libraries cannot be read"},
        {CAP_SYS_NICE, "CAP_SYS_NICE", "samples may be lost under load"},
        {CAP_SYS_ADMIN, "CAP_SYS_ADMIN", "the agent cannot count its BPF programs' time against --max-cpu"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
        if (!permission_has_capability(wanted[i].number))
            finding_add(out, VERDICT_HINT, "capability", "without %s, %s", wanted[i].name,
                        wanted[i].consequence);
    }
}

static void examine_permissions(GString *out)
{
    bool is_privileged = examine(out, "privileges", permission_check_privileges, "enough to record");
    examine_other_capabilities(out);
    bool reaches_kernel = examine(out, "system calls", permission_check_system_calls,
                                  "bpf and perf_event_open reach the kernel");
    bool can_try = is_privileged && reaches_kernel;
    examine(out, "lockdown", permission_check_lockdown,
            can_try ? "none that forbids profiling" : "none is reported");
    if (!can_try)
        return;
    examine(out, "BPF programs", permission_check_programs, "allowed");
    examine(out, "perf events", permission_check_perf_events, "allowed");
}

static void examine_processes(GString *out)
{
    g_autoptr(GError) cause = NULL;
    if (!procfs_check_mounted(&cause))
        finding_add(out, VERDICT_NO, "processes", "%s", cause->message);
    else if (!permission_has_capability(CAP_SYS_PTRACE) && !process_is_alive(1))
        finding_add(out, VERDICT_HINT, "processes",
                    "/proc is mounted with hidepid, so other users' have no names; grant CAP_SYS_PTRACE");
    else if (procfs_own_pid_namespace())
        finding_add(out, VERDICT_HINT, "processes",
                    "only those of hearth's PID namespace can be named; give its container the host's");
    else
        finding_add(out, VERDICT_OK, "processes", "all of the machine's are visible");
}

/* An older container runtime's seccomp profile does not know this call. */
static void examine_process_roots(GString *out)
{
    AUTO_FD root_fd = procfs_open_root(getpid(), NULL);
    if (root_fd < 0 && (errno == EPERM || errno == ENOSYS))
        finding_add(
            out, VERDICT_HINT, "targets' files",
            "a seccomp filter forbids openat2, so perf maps and debug files in their roots cannot be read");
}

static void examine_descriptors(GString *out)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_max < AMPLE_DESCRIPTORS)
        finding_add(out, VERDICT_HINT, "open files",
                    "at most %u, which many CPUs or processes can use up; raise 'ulimit -Hn' or LimitNOFILE",
                    (unsigned)limit.rlim_max);
}

void doctor_examine_machine(GString *out)
{
    g_string_append(out, "Machine\n");
    examine_kernel(out);
    examine_permissions(out);
    examine_processes(out);
    examine_process_roots(out);
    examine_descriptors(out);
}

static void examine_kernel_names(GString *out, const struct trial_samples *samples)
{
    if (samples->names_kernel_frames)
        finding_add(out, VERDICT_OK, "kernel names", "the kernel's frames have their names");
    else if (samples->has_kernel_frames)
        finding_add(out, VERDICT_HINT, "kernel names", "none; they need CONFIG_KALLSYMS");
    else
        finding_add(out, VERDICT_HINT, "kernel names", "unknown, as no sample fell in the kernel");
}

static void examine_features(GString *out)
{
    AUTO(machine) machine = machine_open(NULL);
    for (enum kernel_feature feature = 0; machine && feature < KERNEL_FEATURES; feature++) {
        struct feature_text text = feature_describe(feature);
        if (machine_unused_features(machine) & FEATURE_BIT(feature))
            finding_add(out, VERDICT_OK, "fallback", "%s (%s): %s", text.name,
                        machine_missing_features(machine) & FEATURE_BIT(feature) ? "missing" : "unused",
                        text.fallback);
    }
}

static bool examine_recording(GString *out)
{
    g_autoptr(GError) cause = NULL;
    struct trial_samples samples;
    if (!capture_check_machine(&cause) || !trial_record(&samples, &cause)) {
        finding_add(out, VERDICT_NO, "recording", "%s", cause->message);
        return false;
    }
    if (!samples.has_any) {
        finding_add(out, VERDICT_NO, "recording", "it started, but a second of work gave no sample");
        return false;
    }
    finding_add(out, VERDICT_OK, "recording", "hearth has sampled itself");
    examine_kernel_names(out, &samples);
    examine_features(out);
    return true;
}

struct event_finding {
    const char *subject, *event, *title;
    GError *cause;
};

static void clear_event_finding(void *finding)
{
    g_clear_error(&((struct event_finding *)finding)->cause);
}

/* With a cause for each that the kernel does not offer. */
static GArray *list_events(void)
{
    GArray *findings = g_array_new(FALSE, FALSE, sizeof(struct event_finding));
    g_array_set_clear_func(findings, clear_event_finding);
    size_t count;
    const struct event_kind *kinds = event_kinds(&count);
    for (const struct event_kind *kind = kinds; kind < kinds + count; kind++) {
        struct event_finding finding = {kind->event.name, kind->event.name, kind->title, NULL};
        if (kind->origin != EVENT_PROBE && kind->origin != EVENT_FROM_ELSEWHERE)
            g_array_append_val(findings, finding);
    }
    struct event_finding tracepoint = {"tracepoint:...", "tracepoint:sched:sched_process_exec",
                                       "Hits of a kernel tracepoint", NULL};
    g_array_append_val(findings, tracepoint);
    AUTO(machine) machine = NULL;
    for (guint i = 0; i < findings->len; i++) {
        struct event_finding *finding = &g_array_index(findings, struct event_finding, i);
        capture_check_event(&machine, finding->event, &finding->cause);
    }
    return findings;
}

/* Loading is slow, so the events are tried apart only if they fail together. */
static void examine_events(GString *out)
{
    g_autoptr(GArray) findings = list_events();
    g_autoptr(GPtrArray) offered = g_ptr_array_new_null_terminated(0, NULL, TRUE);
    struct event_finding *first = (struct event_finding *)findings->data, *end = first + findings->len;
    for (const struct event_finding *finding = first; finding < end; finding++) {
        if (!finding->cause)
            g_ptr_array_add(offered, (char *)finding->event);
    }
    g_autoptr(GError) together = NULL;
    if (offered->len)
        trial_attach((const char *const *)offered->pdata, &together);
    bool blames_one = false;
    for (struct event_finding *finding = first; finding < end; finding++) {
        if (together && !finding->cause)
            blames_one |= !trial_attach((const char *const[]){finding->event, NULL}, &finding->cause);
        finding_add(out, finding->cause ? VERDICT_NO : VERDICT_OK, finding->subject, "%s",
                    finding->cause ? finding->cause->message : finding->title);
    }
    if (together && !blames_one)
        finding_add(out, VERDICT_NO, "all", "%s", together->message);
    examine(out, "uprobe:...", trial_uprobe, "Calls of a native function");
}

bool doctor_try_recording(GString *out, GError **error)
{
    g_string_append(out, "Trials\n");
    bool records = examine_recording(out);
    examine(out, "timing", trial_timing, "'hearth time' can probe native functions");
    if (!records)
        return fail(error, "nothing can be recorded here until what is marked 'no' is changed; report, diff, "
                           "collapse and query work all the same");
    g_string_append(out, "Events\n");
    examine_events(out);
    return true;
}
