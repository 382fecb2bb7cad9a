#include "support/doctor.h"

#include <linux/capability.h>
#include <string.h>
#include <unistd.h>

#include "capture/capture.h"
#include "capture/kernel/machine.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

static char *read_setting(const char *path)
{
    char *text;
    return g_file_get_contents(path, &text, NULL, NULL) ? g_strstrip(text) : g_strdup("");
}

static char *read_lockdown(void)
{
    return read_setting("/sys/kernel/security/lockdown");
}

static void examine_kernel(GString *out)
{
    struct utsname system;
    uname(&system);
    g_autoptr(GError) danger = NULL;
    if (machine_kernel_is_too_old(&system))
        finding_add(out, VERDICT_NO, "kernel", "Linux %s; hearth needs 6.1 or newer", system.release);
    else if (!machine_check_safe(&danger))
        finding_add(out, VERDICT_NO, "kernel", "%s", danger->message);
    else
        finding_add(out, VERDICT_OK, "kernel", "Linux %s on %s", system.release, system.machine);

    if (access(BTF_PATH, R_OK) == 0)
        finding_add(out, VERDICT_OK, "BTF", BTF_PATH);
    else
        finding_add(out, VERDICT_NO, "BTF",
                    BTF_PATH " is missing; mount /sys, or use a kernel with CONFIG_DEBUG_INFO_BTF=y");

    g_autofree char *lockdown = read_lockdown();
    if (strstr(lockdown, "[confidentiality]"))
        finding_add(out, VERDICT_NO, "lockdown",
                    "confidentiality, which forbids reading stacks; boot with lockdown=integrity");
    else
        finding_add(out, VERDICT_OK, "lockdown", "%s",
                    strstr(lockdown, "[integrity]") ? "integrity, which allows profiling"
                    : *lockdown                     ? "none"
                                                    : "none is reported");
}

static bool is_in_user_namespace(void)
{
    g_autofree char *map = read_setting("/proc/self/uid_map");
    return *map && !g_str_has_suffix(map, " 4294967295");
}

static void examine_privileges(GString *out)
{
    static const struct {
        unsigned number;
        const char *name;
        bool within_sys_admin;
    } wanted[] = {
        {CAP_BPF, "CAP_BPF", true},
        {CAP_PERFMON, "CAP_PERFMON", true},
        {CAP_SYS_PTRACE, "CAP_SYS_PTRACE", false},
        {CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH", false},
        {CAP_CHECKPOINT_RESTORE, "CAP_CHECKPOINT_RESTORE", true},
        {CAP_SYS_NICE, "CAP_SYS_NICE", false},
    };
    g_autoptr(GString) lacking = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
        if (!machine_has_capability(wanted[i].number) &&
            !(wanted[i].within_sys_admin && machine_has_capability(CAP_SYS_ADMIN)))
            g_string_append_printf(lacking, "%s%s", lacking->len ? ", " : "", wanted[i].name);
    }
    if (is_in_user_namespace())
        finding_add(out, VERDICT_NO, "privileges",
                    "those of a user namespace, which BPF does not heed; run hearth on the host");
    else if (lacking->len)
        finding_add(out, machine_may_load_programs() ? VERDICT_HINT : VERDICT_NO, "privileges",
                    "run hearth with sudo, or grant it %s", lacking->str);
    else
        finding_add(out, VERDICT_OK, "privileges", "all that hearth needs");
}

static void examine_kernel_names(GString *out)
{
    if (access("/proc/kallsyms", F_OK) != 0)
        finding_add(out, VERDICT_NO, "kernel names",
                    "the kernel was built without CONFIG_KALLSYMS, so its frames will have no names");
    else
        finding_add(out, VERDICT_OK, "kernel names", "from the kernel itself");
}

static void examine_events(GString *out)
{
    AUTO(machine) machine = NULL;
    size_t count;
    const struct event_kind *kinds = event_kinds(&count);
    for (size_t i = 0; i < count; i++) {
        const char *name = kinds[i].event.name;
        g_autoptr(GError) cause = NULL;
        if (kinds[i].origin == EVENT_PROBE || kinds[i].origin == EVENT_FROM_ELSEWHERE)
            continue;
        if (capture_check_event(&machine, name, &cause))
            finding_add(out, VERDICT_OK, name, "%s", kinds[i].title);
        else
            finding_add(out, VERDICT_NO, name, "%s", cause->message);
    }
    g_autoptr(GError) cause = NULL;
    bool has_tracepoints = capture_check_event(&machine, "tracepoint:sched:sched_switch", &cause);
    finding_add(out, has_tracepoints ? VERDICT_OK : VERDICT_NO, "tracepoint:...", "%s",
                has_tracepoints ? "Hits of a kernel tracepoint" : cause->message);
    if (access("/sys/bus/event_source/devices/uprobe", F_OK) == 0)
        finding_add(out, VERDICT_OK, "uprobe:...", "Calls of a native function, and 'hearth time' for those");
    else
        finding_add(out, VERDICT_NO, "uprobe:...", "the kernel was built without CONFIG_UPROBE_EVENTS");
}

/* In these two cases the kernel refuses the programs, however the capabilities look. */
static bool check_programs_allowed(GError **error)
{
    g_autofree char *lockdown = read_lockdown();
    if (strstr(lockdown, "[confidentiality]"))
        return fail(error, "the kernel is locked down");
    return !is_in_user_namespace() || fail(error, "BPF programs cannot be loaded from a user namespace");
}

bool doctor_examine_machine(GString *out, GError **error)
{
    g_string_append(out, "Machine\n");
    examine_kernel(out);
    examine_privileges(out);
    examine_kernel_names(out);
    g_string_append(out, "Events\n");
    g_autoptr(GError) cause = NULL;
    if (capture_check_machine(&cause) && check_programs_allowed(&cause)) {
        examine_events(out);
        return true;
    }
    finding_add(out, VERDICT_NO, "all", "%s", cause->message);
    return fail(error,
                "nothing can be recorded here until what is marked 'no' is changed; report, diff, collapse "
                "and query work all the same");
}
