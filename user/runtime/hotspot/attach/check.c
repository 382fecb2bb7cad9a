#include "runtime/hotspot/attach/check.h"

#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>

#include "base/cleanup.h"
#include "process/mapped_code.h"
#include "runtime/hotspot/jvm.h"

enum {
    THREAD_NAME_BYTES = 15
};

enum jvm_vendor jvm_vendor_of(pid_t pid)
{
    g_auto(MappedCode) code = {0};
    if (!mapped_code_read(pid, &code, NULL))
        return JVM_VENDOR_NONE;
    const struct mapped_code_file *library = jvm_library_among(&code);
    if (!library)
        return JVM_VENDOR_NONE;
    return jvm_library_at(library->path) == JVM_LIBRARY_OPENJ9 ? JVM_VENDOR_OPENJ9 : JVM_VENDOR_HOTSPOT;
}

bool jvm_has_thread(pid_t pid, const char *name)
{
    g_autofree char *tasks = g_strdup_printf("/proc/%d/task", pid);
    g_autofree char *wanted = g_strdup_printf("%.*s\n", THREAD_NAME_BYTES, name);
    g_autoptr(GDir) directory = g_dir_open(tasks, 0, NULL);
    for (const char *tid; directory && (tid = g_dir_read_name(directory));) {
        g_autofree char *entry = g_strdup_printf("task/%s/comm", tid);
        g_autofree char *found = procfs_read(pid, entry, THREAD_NAME_BYTES + 1, NULL, NULL);
        if (g_strcmp0(found, wanted) == 0)
            return true;
    }
    return false;
}

bool jvm_refuses_agents(pid_t pid)
{
    AUTO(jvm) jvm = jvm_find(pid, NULL);
    bool allowed;
    return jvm && jvm_read_flag(jvm, "EnableDynamicAgentLoading", &allowed) && !allowed;
}

static bool check_hotspot(pid_t pid, GError **error)
{
    if (!jvm_has_thread(pid, "Signal Dispatcher"))
        return fail(error, "it has no Signal Dispatcher thread, so it is still starting or runs with -Xrs");
    AUTO(jvm) jvm = jvm_find(pid, NULL);
    bool disabled;
    if (!jvm || !jvm_read_flag(jvm, "DisableAttachMechanism", &disabled))
        return fail(error, "its flags cannot be read, so attach may be disabled");
    if (disabled)
        return fail(error, "it runs with -XX:+DisableAttachMechanism");
    /* Later JDKs make their socket again. */
    if (jvm_version(jvm) == 8 && jvm_has_thread(pid, "Attach Listener"))
        return fail(error, "its attach socket in /tmp has been removed");
    return true;
}

bool jvm_check_signal(pid_t pid, enum jvm_vendor vendor, GError **error)
{
    struct procfs_status status;
    if (!procfs_read_status(pid, &status, error))
        return false;
    if (vendor == JVM_VENDOR_NONE || jvm_vendor_of(pid) != vendor)
        return fail(error, "it is not a running %s JVM", vendor == JVM_VENDOR_OPENJ9 ? "OpenJ9" : "HotSpot");
    if (status.state == 'T' || status.state == 't')
        return fail(error, "it is stopped");
    if (!(status.caught_signals & UINT64_C(1) << (SIGQUIT - 1)))
        return fail(error, "SIGQUIT would kill it, since it is still starting or runs with -Xrs");
    return vendor != JVM_VENDOR_HOTSPOT || check_hotspot(pid, error);
}

bool jvm_signal(pid_t pid, enum jvm_vendor vendor, GError **error)
{
    /* Opened first, so that the signal can reach only the process that was checked. */
    AUTO_FD pidfd = pidfd_open(pid, 0);
    if (pidfd < 0)
        return fail_errno(error, "it cannot be signalled");
    return jvm_check_signal(pid, vendor, error) &&
           (pidfd_send_signal(pidfd, SIGQUIT, NULL, 0) == 0 || fail_errno(error, "it cannot be signalled"));
}
