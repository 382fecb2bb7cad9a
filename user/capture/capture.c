#include "capture/capture.h"

#include <bpf/bpf.h>
#include <linux/capability.h>
#include <malloc.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/guard.h"
#include "base/notice.h"
#include "base/thread.h"
#include "capture/events/wait_states.h"
#include "capture/kernel/permission.h"
#include "capture/kernel/skeleton.h"
#include "capture/switchboard.h"
#include "capture/worker.h"

enum {
    MAX_FREQUENCY_HZ = 20000,
    LAUNCHED_WORKER_NICENESS = -10,
};

struct capture {
    struct capture_options options;
    pid_t *pids;
    struct event_set *event_set;
    struct limits limits;
    struct memory_budget memory;
    struct programs *programs;
    struct capture_bpf *skeleton;
    struct inbox *inbox;
    struct switchboard *switchboard;
    GThread *worker_thread;
    atomic_bool running;
    atomic_bool failed;

    GMutex turnstile; /* held while waiting for the lock */
    GMutex lock;      /* of all below */
    struct cpus *cpus;
    struct worker *worker;
    int64_t started_ns;
    GError *worker_error;
};

/* Without the turnstile, a busy worker would take the lock again and again while a window waited to end. */
static GMutexLocker *lock_in_turn(struct capture *capture)
{
    g_mutex_lock(&capture->turnstile);
    GMutexLocker *locker = g_mutex_locker_new(&capture->lock);
    g_mutex_unlock(&capture->turnstile);
    return locker;
}

#define LOCKED(capture) g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = lock_in_turn(capture)

bool capture_check_options(const struct capture_options *options, GError **error)
{
    uint32_t states;
    for (const char *const *name = options->events; *name; name++) {
        if (!event_set_check_name(*name, error))
            return false;
    }
    if (!options->events[0])
        return fail_usage(error, "no event was named");
    if (options->frequency_hz < 1 || options->frequency_hz > MAX_FREQUENCY_HZ)
        return fail_usage(error, "the frequency must be from 1 to %d Hz", MAX_FREQUENCY_HZ);
    return wait_states_parse(options->wait_states, &states, error);
}

/* Mapped files are held open as far as the limit allows, and every CPU has several perf events. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static bool load(struct capture *capture, GError **error)
{
    AUTO(machine) machine = machine_open(error);
    capture->event_set = machine ? event_set_create(machine, capture->options.events, error) : NULL;
    if (!capture->event_set)
        return false;
    if ((capture->options.min_wait_ns || capture->options.wait_states) &&
        !(capture->event_set->codes & WAIT_EVENTS))
        return fail_usage(error,
                          "--min-wait and --state narrow waits, and none is being recorded; add -e offcpu");
    allow_many_descriptors();
    capture->limits = limits_choose(&capture->options, capture->event_set->codes,
                                    (unsigned)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1), &capture->memory);
    limits_fit_kernel(&capture->limits, capture->options.continuous, machine_unused_features(machine));
    capture->programs =
        programs_load(machine, capture->event_set, &capture->options, &capture->limits, error);
    if (!capture->programs)
        return false;
    capture->skeleton = programs_skeleton(capture->programs);
    return true;
}

static bool listen_to_kernel(struct capture *capture, GError **error)
{
    capture->inbox = inbox_create(bpf_map__fd(capture->skeleton->maps.records),
                                  bpf_map__fd(capture->skeleton->maps.raw_stacks), &capture->limits, error);
    if (capture->inbox)
        capture->cpus = cpus_create(capture->programs, capture->inbox, &capture->limits,
                                    !capture->options.continuous, error);
    if (capture->cpus)
        capture->worker = worker_create(&capture->options, capture->event_set, &capture->limits,
                                        capture->programs, capture->inbox, capture->cpus, error);
    return capture->worker && memory_budget_check(&capture->memory, error);
}

/* From here on their children are followed. */
static bool adopt_targets(struct capture *capture, GError **error)
{
    const struct capture_target *target = &capture->options.target;
    if (!programs_attach(capture->programs, 0, error))
        return false;
    if (!target->pid_count)
        return true;
    struct wanted_process wanted = {.after_exec = target->scope == CAPTURE_COMMAND};
    for (size_t i = 0; i < target->pid_count; i++) {
        if (bpf_map_update_elem(bpf_map__fd(capture->skeleton->maps.wanted), &target->pids[i], &wanted,
                                BPF_ANY) != 0)
            return fail_errno(error, "cannot name process %d as a target", target->pids[i]);
    }
    /* A process can fork before its turn, and its child can have a PID that the round has passed. After a
     * round that adds none, every parent is followed. */
    for (;;) {
        g_autoptr(GByteArray) added = programs_iterate(capture->skeleton->progs.adopt_targets, error);
        if (!added || !added->len || !target->with_children)
            return added != NULL;
    }
}

/* Otherwise their code, which hearth cannot see, would pass for generated code. */
static void tell_of_unreadable_targets(const struct capture_target *target)
{
    if (target->scope == CAPTURE_COMMAND || permission_has_capability(CAP_SYS_PTRACE))
        return;
    bool may_be_unreadable = !target->pid_count;
    for (size_t i = 0; i < target->pid_count; i++) {
        g_autofree char *link = g_strdup_printf("/proc/%d/root", target->pids[i]);
        g_autofree char *root = g_file_read_link(link, NULL);
        may_be_unreadable |= !root;
    }
    if (may_be_unreadable)
        notice("without CAP_SYS_PTRACE other users' processes cannot be read, so their stacks will be "
               "incomplete and have no names");
}

static void *work_until_closed(void *data)
{
    struct capture *capture = data;
    /* What only the command's memory holds, such as a JVM's names, must be read before the command ends. */
    if (capture->options.target.scope == CAPTURE_COMMAND)
        setpriority(PRIO_PROCESS, 0, LAUNCHED_WORKER_NICENESS);
    for (int64_t due_ns = 0; inbox_wait(capture->inbox, due_ns);) {
        LOCKED(capture);
        GError **error = capture->worker_error ? NULL : &capture->worker_error;
        if (!worker_work(capture->worker, error))
            capture->failed = true;
        due_ns = worker_due_ns(capture->worker);
    }
    return NULL;
}

struct capture *capture_create(const struct capture_options *options, GError **error)
{
    if (!capture_check_options(options, error))
        return NULL;
    AUTO(capture) capture = g_new0(struct capture, 1);
    guard_start();
    g_mutex_init(&capture->lock);
    g_mutex_init(&capture->turnstile);
    capture->options = *options;
    capture->options.target.pids = capture->pids =
        g_memdup2(options->target.pids, options->target.pid_count * sizeof(pid_t));
    if (!load(capture, error) || !listen_to_kernel(capture, error) || !adopt_targets(capture, error))
        return NULL;
    capture->switchboard = switchboard_create(&capture->options, capture->event_set, capture->programs,
                                              capture->cpus, capture->worker);
    tell_of_unreadable_targets(&capture->options.target);
    if (!options->never_starts)
        worker_warm_up(capture->worker);
    if (!walkers_make_ready(programs_walkers(capture->programs), error))
        return NULL;
    /* The kernel's BTF, now freed, was a good part of the heap. */
    malloc_trim(0);
    capture->worker_thread = thread_start_without_signals("hearth-worker", work_until_closed, capture);
    return g_steal_pointer(&capture);
}

void capture_destroy(struct capture *capture)
{
    if (!capture)
        return;
    if (capture->worker_thread) {
        inbox_close(capture->inbox);
        g_thread_join(capture->worker_thread);
    }
    switchboard_destroy(capture->switchboard);
    cpus_destroy(capture->cpus);
    inbox_destroy(capture->inbox);
    worker_destroy(capture->worker);
    programs_destroy(capture->programs);
    event_set_destroy(capture->event_set);
    g_clear_error(&capture->worker_error);
    g_mutex_clear(&capture->lock);
    g_mutex_clear(&capture->turnstile);
    g_free(capture->pids);
    g_free(capture);
    guard_stop();
}

const char *const *capture_events(const struct capture *capture)
{
    return capture->event_set->names;
}

bool capture_start(struct capture *capture, GError **error)
{
    LOCKED(capture);
    if (!switchboard_attach(capture->switchboard, error))
        return false;
    worker_start(capture->worker);
    capture->started_ns = clock_monotonic_ns();
    capture->running = true;
    inbox_nudge(capture->inbox);
    return switchboard_start(capture->switchboard, error);
}

static bool catch_up(struct capture *capture, GError **error)
{
    if (!capture->worker_error)
        return worker_work(capture->worker, error);
    g_propagate_error(error, g_steal_pointer(&capture->worker_error));
    return false;
}

bool capture_end_window(struct capture *capture, GError **error)
{
    if (capture->running && !worker_drain(capture->worker, DRAIN_WINDOW, error))
        return false;
    inbox_nudge(capture->inbox);
    if (!capture->failed)
        return true;
    LOCKED(capture);
    return catch_up(capture, error);
}

bool capture_stop(struct capture *capture, GError **error)
{
    if (atomic_exchange(&capture->running, false) && !worker_drain(capture->worker, DRAIN_LAST_WINDOW, error))
        return false;
    LOCKED(capture);
    return catch_up(capture, error);
}

struct profile *capture_take(struct capture *capture, GError **error)
{
    /* Before the lock, so that the window ends on time whatever the worker is waiting for. */
    if (capture->running && !worker_drain(capture->worker, DRAIN_PROFILE, error))
        return NULL;
    LOCKED(capture);
    /* This thread may be the first to meet generated code, whose map the worker must then watch. */
    inbox_nudge(capture->inbox);
    return catch_up(capture, error) ? worker_take(capture->worker, error) : NULL;
}

void capture_keep_stretches(struct capture *capture, GArray *stretches)
{
    worker_keep_stretches(capture->worker, stretches);
}

bool capture_needs_perf_maps(struct capture *capture)
{
    LOCKED(capture);
    return worker_needs_perf_maps(capture->worker);
}

struct switchboard *capture_switchboard(struct capture *capture)
{
    return capture->switchboard;
}

struct memory_budget *capture_memory(struct capture *capture)
{
    return &capture->memory;
}

int64_t capture_started_ns(const struct capture *capture)
{
    return capture->started_ns;
}

int64_t capture_occurrences(const struct capture *capture)
{
    return worker_occurrences(capture->worker);
}

int64_t capture_live_processes(const struct capture *capture)
{
    return __atomic_load_n(&capture->skeleton->bss->gauges.live_processes, __ATOMIC_RELAXED);
}
