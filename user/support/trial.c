#include "support/trial.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "capture/capture.h"
#include "capture/load/call_probes.h"
#include "capture/switchboard.h"
#include "object/object_file.h"

#define ROUND_NS (25 * NS_PER_MS)

enum {
    FREQUENCY_HZ = 99,
    MOST_ROUNDS = 40,
    /* More than `record` holds for its target and its output while it loads. */
    COMMANDS_DESCRIPTORS = 16,
};

struct trial {
    GArray *descriptors;
    struct capture *capture;
};

static void trial_clear(struct trial *trial)
{
    capture_destroy(trial->capture);
    g_clear_pointer(&trial->descriptors, g_array_unref);
}

#define AUTO_TRIAL __attribute__((cleanup(trial_clear))) struct trial

static bool load(struct trial *trial, struct capture_options options, GError **error)
{
    pid_t own = getpid();
    trial->descriptors = g_array_new(FALSE, FALSE, sizeof(int));
    g_array_set_clear_func(trial->descriptors, (GDestroyNotify)fd_close);
    while (trial->descriptors->len < COMMANDS_DESCRIPTORS) {
        int pidfd = (int)syscall(SYS_pidfd_open, own, 0);
        if (pidfd < 0)
            return fail_errno(error, "cannot watch a process with pidfd_open");
        g_array_append_val(trial->descriptors, pidfd);
    }
    options.target = (struct capture_target){.scope = CAPTURE_PROCESSES, .pids = &own, .pid_count = 1};
    options.frequency_hz = FREQUENCY_HZ;
    trial->capture = capture_create(&options, error);
    return trial->capture != NULL;
}

/* Only the kernel can read this clock, so most of the time is spent there. */
static void spin_in_kernel(void)
{
    int64_t end_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + ROUND_NS;
    while (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
        continue;
}

static void note_samples(struct trial_samples *samples, const struct profile *profile)
{
    for (event_id event = 0; event < profile_event_count(profile); event++)
        samples->has_any |= profile_total(profile, event, MEASURE_COUNT) > 0;
    for (frame_id id = 0; id < profile_frame_count(profile); id++) {
        const struct frame *frame = profile_frame(profile, id);
        samples->has_kernel_frames |= frame->kind == FRAME_KERNEL;
        samples->names_kernel_frames |= frame->kind == FRAME_KERNEL && !(frame->flags & FRAME_UNNAMED);
    }
}

bool trial_record(struct trial_samples *samples, GError **error)
{
    *samples = (struct trial_samples){0};
    static const char *const events[] = {"cpu", NULL};
    AUTO_TRIAL trial = {0};
    if (!load(&trial, (struct capture_options){.events = events}, error) ||
        !capture_start(trial.capture, error))
        return false;
    for (unsigned round = 0; round < MOST_ROUNDS && !samples->has_kernel_frames; round++) {
        spin_in_kernel();
        AUTO(profile) profile = capture_take(trial.capture, error);
        if (!profile)
            return false;
        note_samples(samples, profile);
    }
    return capture_stop(trial.capture, error);
}

/* Capture is not started, since `wakeup` would take the stack of any process that woke hearth. Nor may
 * `inuse` probe hearth's own allocator: the work on each of its records would cause more. */
bool trial_attach(const char *const *events, GError **error)
{
    AUTO_TRIAL trial = {0};
    return load(&trial, (struct capture_options){.events = events, .never_starts = true}, error) &&
           switchboard_attach(capture_switchboard(trial.capture), error);
}

struct probe_site {
    int fd;
    char *function;
    uint64_t file_offset;
};

static void probe_site_clear(struct probe_site *site)
{
    fd_close(&site->fd);
    g_free(site->function);
}

#define AUTO_PROBE_SITE __attribute__((cleanup(probe_site_clear))) struct probe_site

static void take_first_function(const char *name, const char *demangled G_GNUC_UNUSED, uint64_t file_offset,
                                uint64_t size G_GNUC_UNUSED, void *data)
{
    struct probe_site *site = data;
    if (site->function)
        return;
    site->function = g_strdup(name);
    site->file_offset = file_offset;
}

/* A uprobe puts a breakpoint into every process that maps its file. So the file is a copy of the vDSO, which
 * is small, always at hand, and never stripped. */
static bool make_probe_site(struct probe_site *site, GError **error)
{
    const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!vdso)
        return fail(error, "this kernel provides no vDSO");
    size_t size = vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize;
    site->fd = memfd_create("probed", MFD_CLOEXEC);
    int copy = site->fd >= 0 && write(site->fd, vdso, size) == (ssize_t)size
                   ? fcntl(site->fd, F_DUPFD_CLOEXEC, 0)
                   : -1;
    if (copy < 0)
        return fail_errno(error, "cannot make a file to probe");
    AUTO(object_file) object = object_file_open(copy, "[vdso]", -1, error);
    if (!object)
        return false;
    object_file_for_each_function(object, take_first_function, site);
    return site->function || fail(error, "the vDSO has no function to probe");
}

bool trial_uprobe(GError **error)
{
    AUTO_PROBE_SITE site = {.fd = -1};
    if (!make_probe_site(&site, error))
        return false;
    g_autofree char *event = g_strdup_printf("uprobe:/proc/self/fd/%d:%s", site.fd, site.function);
    return trial_attach((const char *const[]){event, NULL}, error);
}

bool trial_timing(GError **error)
{
    AUTO_PROBE_SITE site = {.fd = -1};
    AUTO(call_probes) probes = make_probe_site(&site, error) ? call_probes_create(error) : NULL;
    struct call_probe probe = {.file_offset = site.file_offset};
    return probes && call_probes_attach(probes, getpid(), site.fd, "a trial file", &probe, 1, error);
}
