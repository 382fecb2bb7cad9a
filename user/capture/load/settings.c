#include "capture/load/settings.h"

#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "capture/load/programs.h"
#include "process/procfs.h"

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

bool settings_lists_waits(const struct capture_options *options, const struct event_set *event_set)
{
    return !options->continuous &&
           event_set->codes & (EVENT_BIT(EVENT_OFFCPU) | EVENT_BIT(EVENT_WAKEUP) | EVENT_BIT(EVENT_PAUSE));
}

bool settings_keeps_timeline(const struct capture_options *options, const struct event_set *event_set)
{
    return options->keeps_timeline && event_set->codes & WAIT_EVENTS;
}

bool settings_accounts_by_thread(const struct capture_options *options)
{
    return !options->continuous;
}

bool settings_fill(const struct source_setup *setup, GError **error)
{
    const struct capture_options *options = setup->options;
    *setup->settings = (struct settings){
        .events = setup->event_set->codes,
        .scope = options->target.scope == CAPTURE_MACHINE ? SCOPE_MACHINE : SCOPE_PROCESSES,
        .with_children = options->target.with_children,
        .pid_namespace = procfs_own_pid_namespace(),
        .page_shift = (uint32_t)__builtin_ctzl((unsigned long)sysconf(_SC_PAGESIZE)),
        .count_drain_level = setup->limits->count_entries / 4 * 3,
        .account_slots = setup->limits->accounts,
        .accounts_by_thread = settings_accounts_by_thread(options),
        .record_wake_bytes = setup->limits->record_ring_bytes / 8,
        .names_cgroups = options->labels_services,
        .vdso = {.file = VDSO_FILE_NUMBER, .levels = 1},
    };
    return options->target.scope != CAPTURE_CGROUP ||
           fill_cgroup(setup->settings, setup->machine, options->target.cgroup_path, error);
}
