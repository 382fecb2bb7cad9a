#include "capture/settings.h"

#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "capture/programs.h"

#define FIRST_PID_NAMESPACE_INODE 0xeffffffcU

static void fill_socket_calls(struct settings *settings)
{
    static const struct {
        int number;
        enum socket_call call;
    } calls[] = {
        {SYS_accept, CALL_ACCEPT},
        {SYS_accept4, CALL_ACCEPT},
        {SYS_write, CALL_SEND},
        {SYS_writev, CALL_SEND},
        {SYS_pwritev2, CALL_SEND},
        {SYS_sendto, CALL_SEND},
        {SYS_sendmsg, CALL_SEND},
        {SYS_sendfile, CALL_SEND},
        {SYS_sendmmsg, CALL_SEND_MANY},
        {SYS_read, CALL_RECEIVE},
        {SYS_readv, CALL_RECEIVE},
        {SYS_preadv2, CALL_RECEIVE},
        {SYS_recvfrom, CALL_RECEIVE_FROM},
        {SYS_recvmsg, CALL_RECEIVE_MESSAGE},
        {SYS_recvmmsg, CALL_RECEIVE_MANY},
        {SYS_splice, CALL_SPLICE},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
        settings->socket_calls[calls[i].number] = (uint8_t)calls[i].call;
}

/* A version 1 hierarchy is known to the kernel by any of the controllers that it is mounted with. */
static int find_subsystem(const struct machine *machine, dev_t device)
{
    int subsystem = -1;
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    struct mntent mount;
    char line[4096];
    while (mounts && subsystem < 0 && getmntent_r(mounts, &mount, line, sizeof(line))) {
        struct stat status;
        if (strcmp(mount.mnt_type, "cgroup") != 0 || stat(mount.mnt_dir, &status) != 0 ||
            status.st_dev != device)
            continue;
        g_auto(GStrv) options = g_strsplit(mount.mnt_opts, ",", -1);
        for (char **option = options; *option && subsystem < 0; option++)
            subsystem = machine_cgroup_subsystem(machine, *option);
    }
    if (mounts)
        endmntent(mounts);
    return subsystem;
}

static bool fill_cgroup(struct settings *settings, const struct machine *machine, const char *path,
                        GError **error)
{
    struct stat status;
    struct statfs filesystem;
    if (stat(path, &status) != 0 || statfs(path, &filesystem) != 0)
        return fail_errno(error, "cannot read the cgroup %s", path);
    settings->scope = SCOPE_CGROUP;
    settings->cgroup_id = status.st_ino;
    settings->cgroup_subsystem = CGROUP_UNIFIED;
    if (filesystem.f_type == CGROUP2_SUPER_MAGIC)
        return true;
    settings->cgroup_subsystem = find_subsystem(machine, status.st_dev);
    return settings->cgroup_subsystem >= 0 || fail(error,
                                                   "%s is in a hierarchy with no controller; give the same "
                                                   "group under cgroup2 or under a controller such as cpu",
                                                   path);
}

bool settings_lists_waits(const struct capture_options *options, const struct choice *choice)
{
    return !options->continuous && (choice_has(choice, EVENT_OFFCPU) || choice_has(choice, EVENT_WAKEUP));
}

bool settings_fill(struct settings *settings, const struct machine *machine, const struct choice *choice,
                   const struct capture_options *options, const struct limits *limits, GError **error)
{
    struct stat pid_namespace;
    if (stat("/proc/self/ns/pid", &pid_namespace) != 0)
        return fail_errno(error, "cannot read /proc/self; mount the /proc of hearth's own PID namespace");
    *settings = (struct settings){
        .events = choice->codes,
        .min_wait_ns = (uint64_t)options->min_wait_ns,
        .scope = options->target.scope == CAPTURE_MACHINE ? SCOPE_MACHINE : SCOPE_PROCESSES,
        .with_children = options->target.with_children,
        .pid_namespace =
            pid_namespace.st_ino == FIRST_PID_NAMESPACE_INODE ? 0 : (uint32_t)pid_namespace.st_ino,
        .page_shift = (uint32_t)__builtin_ctzl((unsigned long)sysconf(_SC_PAGESIZE)),
        .count_drain_level = limits->count_entries / 4 * 3,
        .record_wake_bytes = limits->record_ring_bytes / 8,
        .lists_waits = settings_lists_waits(options, choice),
        .names_cgroups = options->labels_services,
        .has_sched_exit = machine_has_tracepoint(machine, "sched_exit_tp"),
        .vdso = {.file = VDSO_FILE_NUMBER, .levels = 1},
    };
    for (size_t slot = 0; slot < TRACEPOINT_SLOTS; slot++)
        settings->tracepoint_calls[slot] = choice->events[EVENT_FIRST_TRACEPOINT + slot].system_call;
    fill_socket_calls(settings);
    return wait_states_parse(options->wait_states, &settings->wait_states, error) &&
           (options->target.scope != CAPTURE_CGROUP ||
            fill_cgroup(settings, machine, options->target.cgroup_path, error));
}
