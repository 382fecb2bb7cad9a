#include "profile/idle.h"

#include <string.h>

/* A stack is judged from its innermost frame outwards, past the frames that only carry out a wait. The first
 * other frame says why the thread waits. So a worker in `getTask > take > park` is idle, and the same worker
 * in `runWorker > handle > take > park` is not. */
enum role {
    ROLE_WORK,
    ROLE_MECHANISM,
    ROLE_IDLE,
    ROLE_WAKER,
};

/* A `*` at the end matches any rest. */
static const char *const idle_names[] = {
    /* The JDK's pools, timers and housekeeping. */
    "java.util.concurrent.ThreadPoolExecutor.getTask",
    "java.util.concurrent.ForkJoinPool.awaitWork",
    "java.util.TimerThread.mainLoop",
    "java.lang.ref.ReferenceQueue.remove*",
    "java.lang.ref.NativeReferenceQueue.*",
    "java.lang.ref.Reference.waitForReferencePendingList",
    "java.lang.ref.Reference.tryHandlePending",
    "JVM_WaitForReferencePendingList",
    "sun.nio.ch.SelectorImpl.lockAndDoSelect",
    "sun.nio.ch.EPollSelectorImpl.doSelect",
    "sun.nio.ch.EPollPort*",
    "sun.nio.ch.Poller.poll*",
    "sun.nio.ch.EPollPoller.poll",
    "sun.nio.fs.LinuxWatchService$Poller.run",
    "sun.nio.fs.AbstractWatchService.take",
    /* Java servers. */
    "org.apache.tomcat.util.threads.TaskQueue.*",
    "org.apache.tomcat.util.threads.ThreadPoolExecutor.getTask",
    "org.apache.catalina.core.StandardServer.await",
    "org.apache.juli.AsyncFileHandler$LoggerThread.run",
    "org.eclipse.jetty.util.thread.QueuedThreadPool$Runner.idleJobPoll",
    "org.eclipse.jetty.util.thread.ReservedThreadExecutor$ReservedThread.*",
    "org.eclipse.jetty.server.Server.join",
    "io.netty.channel.epoll.Native.epollWait*",
    "io.netty.util.concurrent.SingleThreadEventExecutor.takeTask",
    "io.netty.util.HashedWheelTimer$Worker.waitForNextTick",
    /* HotSpot's own threads, and the launcher that waits for them. */
    "CompileQueue::get",
    "GangWorker::loop",
    "GangWorker::run",
    "WorkerThread::run",
    "WorkerTaskDispatcher::*",
    "GCTaskManager::get_task",
    "VMThread::wait_for_operation",
    "VMThread::loop",
    "WatcherThread::sleep",
    "ServiceThread::service_thread_entry",
    "NotificationThread::notification_thread_entry",
    "MonitorDeflationThread::monitor_deflation_thread_entry",
    "NMethodSweeper::sweeper_loop",
    "G1ServiceThread::*",
    "G1ConcurrentMarkThread::run_service",
    "G1ConcurrentMarkThread::wait_for_next_cycle",
    "G1ConcurrentMarkThread::sleep_before_next_cycle",
    "G1ConcurrentRefineThread::run_service",
    "G1ConcurrentRefineThread::wait_for_completed_buffers",
    "G1PrimaryConcurrentRefineThread::*",
    "G1YoungRemSetSamplingThread::*",
    "signal_thread_entry",
    "check_pending_signals",
    "os::signal_wait",
    "Threads::destroy_vm",
    "CallJavaMainInNewThread",
    "ContinueInNewThread*",
    /* Other runtimes. */
    "runtime.stopm",
    "runtime.mPark",
    "runtime.findRunnable",
    "runtime.findrunnable",
    "runtime.sysmon",
    "runtime.netpoll",
    "runtime.templateThread",
    "uv__io_poll",
    "node::TaskQueue<*",
    "gomp_barrier_wait_end",
    "gomp_team_barrier_wait_end",
    "g_async_queue_pop_intern_unlocked",
    "g_main_context_poll*",
    "tokio::runtime::scheduler::multi_thread::park::*",
    "rayon_core::sleep::*",
    "background_thread_entry",
    /* System calls that wait for the next piece of work, and the kernel's own idle workers. */
    "ep_poll",
    "do_epoll_wait",
    "epoll_wait",
    "epoll_pwait*",
    "inet_csk_accept",
    "unix_accept",
    "accept",
    "accept4",
    "__libc_accept",
    "sun.nio.ch.Net.accept",
    "sun.nio.ch.ServerSocketChannelImpl.accept*",
    "java.net.PlainSocketImpl.socketAccept",
    "java.net.ServerSocket.accept",
    "do_sigtimedwait",
    "sigsuspend",
    "inotify_read",
    "worker_thread",
    "rescuer_thread",
    "smpboot_thread_fn",
    "kthread_worker_fn",
    "kthreadd",
    "rcu_gp_kthread",
    "io_wq_worker",
};

/* Java methods that only carry out a wait. Native code is judged otherwise: see role_of. */
static const char *const java_mechanisms[] = {
    "java.util.concurrent.*",
    "jdk.internal.misc.Unsafe.park",
    "sun.misc.Unsafe.park",
    "java.lang.Object.wait*",
    "java.lang.Thread.sleep*",
    "java.lang.Thread.join",
    "sun.nio.ch.*",
    "sun.nio.fs.*",
    "java.net.*",
    "java.lang.ref.ReferenceQueue.await",
    "org.eclipse.jetty.util.BlockingArrayQueue.*",
};

/* Frames that run the work, though they look like one of the above; and native waits that are never idle. */
static const char *const work_names[] = {
    "java.util.concurrent.ThreadPoolExecutor.runWorker",
    "java.util.concurrent.FutureTask.*",
    "handle_mm_fault",
    "io_schedule*",
    "process_one_work",
    "run_ksoftirqd",
    "ObjectMonitor::enter",
    "SafepointSynchronize::*",
    "SafepointMechanism::*",
    "VMThread::inner_execute",
    "VMThread::evaluate_operation",
    "VM_Operation::evaluate",
    "WorkGang::run_task",
    "WorkerThreads::run_task",
    "G1ConcurrentMarkThread::concurrent_*",
    "__lll_lock_wait*",
    "__GI___lll_lock_wait*",
    "pthread_mutex_lock",
    "__pthread_mutex_lock",
    "___pthread_mutex_lock",
};

struct idle_judge {
    const struct profile *profile;
    uint8_t *roles; /* by frame */
};

bool idle_applies_to(const char *event)
{
    static const char *const waits[] = {"offcpu", "wakeup", "wall", "lock", EVENT_LONGEST_WAITS, NULL};
    return g_strv_contains(waits, event) || !event_kind_find(event);
}

static bool is_among(const char *name, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (patterns[i][0] != name[0])
            continue;
        size_t length = strcspn(patterns[i], "*");
        /* A C++ name may still have its parameters. */
        if (strncmp(name, patterns[i], length) == 0 &&
            (patterns[i][length] || !name[length] || name[length] == '('))
            return true;
    }
    return false;
}

static enum role role_of(const struct profile *profile, const struct frame *frame)
{
    const char *name = profile_string(profile, frame->name);
    if (strcmp(name, MARKER_WAKER) == 0)
        return ROLE_WAKER;
    if (is_among(name, work_names, G_N_ELEMENTS(work_names)))
        return ROLE_WORK;
    if (is_among(name, idle_names, G_N_ELEMENTS(idle_names)))
        return ROLE_IDLE;
    /* Native code has too many ways to wait to list them, so there it is the work that is listed. */
    if (frame->kind != FRAME_JAVA && frame->kind != FRAME_INTERPRETED)
        return ROLE_MECHANISM;
    return is_among(name, java_mechanisms, G_N_ELEMENTS(java_mechanisms)) ? ROLE_MECHANISM : ROLE_WORK;
}

struct idle_judge *idle_judge_create(const struct profile *profile)
{
    struct idle_judge *judge = g_new(struct idle_judge, 1);
    *judge = (struct idle_judge){profile, g_malloc(profile_frame_count(profile))};
    for (frame_id id = 0; id < profile_frame_count(profile); id++)
        judge->roles[id] = role_of(profile, profile_frame(profile, id));
    return judge;
}

void idle_judge_destroy(struct idle_judge *judge)
{
    if (!judge)
        return;
    g_free(judge->roles);
    g_free(judge);
}

bool idle_judge_stack(const struct idle_judge *judge, stack_id stack)
{
    size_t depth;
    const frame_id *frames = profile_stack(judge->profile, stack, &depth);
    bool idle = false;
    for (size_t i = 0; i < depth && judge->roles[frames[i]] != ROLE_WAKER; i++) {
        if (judge->roles[frames[i]] != ROLE_MECHANISM)
            idle = judge->roles[frames[i]] == ROLE_IDLE;
    }
    return idle;
}
