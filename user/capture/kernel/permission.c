#include "capture/kernel/permission.h"

#include <bpf/bpf.h>
#include <linux/capability.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "capture/kernel/perf_event.h"

#define FIRST_USER_NAMESPACE_INODE 0xeffffffdU
#define SECURITY_MODULE_ADVICE "look for a denial by SELinux or AppArmor in the audit log"

enum {
    /* From here on, Debian's and Ubuntu's kernels do not heed CAP_PERFMON. */
    PARANOID_OF_ADMINISTRATORS_ONLY = 3,
    NO_BPF_COMMAND = 0x7fff,
    FEWEST_DESCRIPTORS = 80,
};

bool permission_has_capability(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets) != 0)
        return false;
    bool was_split =
        capability == CAP_BPF || capability == CAP_PERFMON || capability == CAP_CHECKPOINT_RESTORE;
    return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability) ||
           (was_split && sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN));
}

static char *read_setting(const char *path)
{
    char *text;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

static int read_paranoid_level(void)
{
    g_autofree char *text = read_setting("/proc/sys/kernel/perf_event_paranoid");
    return (int)g_ascii_strtoll(text, NULL, 10);
}

bool permission_check_privileges(GError **error)
{
    struct stat namespace;
    if (stat("/proc/self/ns/user", &namespace) == 0 && namespace.st_ino != FIRST_USER_NAMESPACE_INODE)
        return fail(error, "BPF does not heed the capabilities of a user namespace, such as a rootless "
                           "container's; run hearth on the host");
    bool has_bpf = permission_has_capability(CAP_BPF), has_perfmon = permission_has_capability(CAP_PERFMON);
    if (has_bpf && has_perfmon)
        return true;
    const char *lacking = has_bpf ? "CAP_PERFMON" : has_perfmon ? "CAP_BPF" : "CAP_BPF and CAP_PERFMON";
    return fail(error, "hearth lacks %s%s; run it with sudo, or in a privileged container", lacking,
                read_paranoid_level() >= PARANOID_OF_ADMINISTRATORS_ONLY
                    ? ", and with this machine's kernel.perf_event_paranoid also CAP_SYS_ADMIN"
                    : "");
}

static bool fail_unreached(GError **error, const char *call, const char *option)
{
    if (errno == ENOSYS && prctl(PR_GET_SECCOMP) <= 0)
        return fail(error, "the kernel has no system call %s; it must be built with %s", call, option);
    return fail(
        error,
        "a seccomp filter forbids the system call %s; allow it in the container's seccomp profile, or "
        "in the unit's SystemCallFilter",
        call);
}

static bool is_refusal(long result)
{
    return result < 0 && (errno == EPERM || errno == EACCES || errno == ENOSYS);
}

/* The kernel finds the arguments of these two calls invalid before it looks at the caller, so a refusal is a
 * filter's. Only bpf before Linux 5.19 looks at the caller first. */
static bool check_bpf_call(GError **error)
{
    bool may_be_filter = prctl(PR_GET_SECCOMP) > 0 && permission_check_privileges(NULL);
    if (is_refusal(syscall(SYS_bpf, NO_BPF_COMMAND, NULL, 0)) && (errno == ENOSYS || may_be_filter))
        return fail_unreached(error, "bpf", "CONFIG_BPF_SYSCALL");
    return true;
}

static bool check_perf_call(GError **error)
{
    return !is_refusal(syscall(SYS_perf_event_open, NULL, 0, 0, -1, ~0UL)) ||
           fail_unreached(error, "perf_event_open", "CONFIG_PERF_EVENTS");
}

bool permission_check_system_calls(GError **error)
{
    return check_bpf_call(error) && check_perf_call(error);
}

/* Of a program that does nothing, or that reads no bytes of the kernel's memory. Sets errno if it is false.
 * libbpf first lifts the limit on locked memory, which before Linux 5.11 all of a user's processes share. */
static bool can_load(bool reads_kernel)
{
    const struct bpf_insn reading[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0},
        {.code = BPF_STX | BPF_MEM | BPF_DW, .dst_reg = BPF_REG_10, .src_reg = BPF_REG_0, .off = -8},
        {.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_10},
        {.code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_1, .imm = -8},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3},
        {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel},
        {.code = BPF_JMP | BPF_EXIT},
    };
    const struct bpf_insn idle[] = {reading[0], {.code = BPF_JMP | BPF_EXIT}};
    AUTO_FD program = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "GPL", reads_kernel ? reading : idle,
                                    reads_kernel ? G_N_ELEMENTS(reading) : G_N_ELEMENTS(idle), NULL);
    return program >= 0;
}

/* Under lockdown the verifier knows no such helper. A container seldom has the file that says so. */
bool permission_check_lockdown(GError **error)
{
    g_autofree char *level = read_setting("/sys/kernel/security/lockdown");
    if (strstr(level, "[confidentiality]") || (!can_load(true) && errno == EINVAL && can_load(false)))
        return fail(error,
                    "the kernel is in lockdown for confidentiality, which forbids reading stacks; boot "
                    "with lockdown=integrity");
    return true;
}

bool permission_check_programs(GError **error)
{
    if (!permission_check_privileges(error) || !check_bpf_call(error))
        return false;
    if (can_load(false))
        return true;
    if (errno == EPERM || errno == EACCES)
        return fail(error, "the kernel allows hearth no BPF program; " SECURITY_MODULE_ADVICE
                           ", and before Linux 5.11 raise 'ulimit -l'");
    if (errno == EINVAL)
        return fail(error, "the kernel runs no BPF on perf events; it must be built with CONFIG_BPF_EVENTS");
    return fail_errno(error, "cannot load a BPF program");
}

bool permission_check_perf_events(GError **error)
{
    if (!check_perf_call(error))
        return false;
    AUTO_FD event = perf_event_open_software(PERF_COUNT_SW_DUMMY, (unsigned)MAX(sched_getcpu(), 0), 0, 0);
    /* ENODEV is a CPU that has just gone offline. */
    if (event >= 0 || errno == ENODEV)
        return true;
    if (errno != EACCES && errno != EPERM)
        return fail_errno(error, "cannot open a perf event");
    int level = read_paranoid_level();
    if (level >= PARANOID_OF_ADMINISTRATORS_ONLY && !permission_has_capability(CAP_SYS_ADMIN))
        return fail(
            error,
            "kernel.perf_event_paranoid is %d, which keeps perf events for CAP_SYS_ADMIN; grant hearth "
            "that, or run 'sysctl kernel.perf_event_paranoid=2'",
            level);
    return fail(error, "the kernel allows hearth no perf event; " SECURITY_MODULE_ADVICE);
}

bool permission_check_descriptors(GError **error)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_max >= FEWEST_DESCRIPTORS ||
           fail(error,
                "hearth may have only %u open files; raise 'ulimit -Hn' or LimitNOFILE to 4096 or more",
                (unsigned)limit.rlim_max);
}

const char *permission_uprobe_advice(int failure)
{
    const char *advice = "";
    if ((failure == EACCES || failure == EPERM) && !permission_has_capability(CAP_SYS_ADMIN))
        advice = " (some kernels keep uprobes for CAP_SYS_ADMIN)";
    else if (access("/sys/bus/event_source/devices/uprobe", F_OK) != 0)
        advice = " (the kernel was built without CONFIG_UPROBE_EVENTS)";
    errno = failure;
    return advice;
}
