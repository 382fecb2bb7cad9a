"""Which stacks --hide-idle takes for waits for work."""

import pytest

from harness import hearth, parse_folded, synthetic

JUC = "java.util.concurrent"
PARK = "jdk.internal.misc.Unsafe.park_[j];Unsafe_Park;Parker::park;pthread_cond_wait"
EPOLL = "epoll_wait;do_epoll_wait_[k];schedule_[k]"
SELECT = f"sun.nio.ch.SelectorImpl.select_[j];sun.nio.ch.SelectorImpl.lockAndDoSelect_[j];Java_wait;{EPOLL}"
LATCH = f"WaitLatch;WaitEventSetWait;{EPOLL}"
CLIENT = f"pq_getbyte;[postgres];secure_read;WaitEventSetWait;{EPOLL}"
ACCEPT = "accept;inet_csk_accept_[k];schedule_[k]"
JAVA_ACCEPT = f"sun.nio.ch.ServerSocketChannelImpl.accept_[j];sun.nio.ch.Net.accept_[j];Java_accept;{ACCEPT}"
PHP_FPM = "__libc_start_main;[libc.so.6];[php-fpm8.2];[php-fpm8.2]"
GO_PARK = "runtime.mPark;runtime.notesleep;runtime.futex"
ASYNCIO = ";_PyEval_EvalFrameDefault;".join(f"py::{name}" for name in (
    "run", "Runner.run", "BaseEventLoop.run_until_complete", "BaseEventLoop.run_forever",
    "BaseEventLoop._run_once"))

IDLE = [
    f"{JUC}.ThreadPoolExecutor.getTask_[j];{JUC}.DelayQueue.take_[j];{PARK}",
    f"org.apache.tomcat.util.threads.TaskQueue.take_[i];{PARK}",
    "java.util.TimerThread.mainLoop_[j];java.lang.Object.wait_[j]",
    f"org.apache.tomcat.util.net.NioEndpoint$Poller.run_[j];{SELECT}",
    "WorkerThread::run;PosixSemaphore::wait;__new_sem_wait_slow64",
    "CompileQueue::get(CompilerThread*);Monitor::wait(long)",
    "PostmasterMain;[postgres];select;do_select_[k]",
    "PostmasterMain;ServerLoop;__GI___select;entry_SYSCALL_64_after_hwframe;do_select;schedule",
    f"PostmasterMain;[postgres];select;[libc.so.6];[postgres];WalWriterMain;{LATCH}",
    f"PostgresMain;{CLIENT}",
    f"PostgresMain;ReadCommand;SocketBackend;{CLIENT}",
    f"ngx_process_events_and_timers;ngx_epoll_process_events;{EPOLL}",
    "bioProcessBackgroundJobs;pthread_cond_wait@@GLIBC_2.3.2",
    f"node::SpinEventLoop;uv_run;[libuv.so.1.0.0];{EPOLL}",
    f"runtime.schedule;runtime.findRunnable;runtime.stopm;{GO_PARK}",
    f"py::Server.run;{ASYNCIO};py::EpollSelector.select;select_epoll_poll;{EPOLL}",
    f"org.apache.tomcat.util.net.NioEndpoint.serverSocketAccept_[j];{JAVA_ACCEPT}",
    f"org.apache.tomcat.util.net.NioEndpoint$Acceptor.run_[j];{JAVA_ACCEPT}",
    f"org.eclipse.jetty.server.ServerConnector.accept_[j];{JAVA_ACCEPT}",
    f"main;fcgi_accept_request;__libc_{ACCEPT}",
    f"{PHP_FPM};{ACCEPT}",
    "ap_run_mpm;[mod_mpm_prefork.so];ap_unixd_accept;apr_socket_accept;accept4;schedule_[k]",
    "start_thread;[libglib-2.0.so.0];[libgio-2.0.so.0];g_main_loop_run;[libglib-2.0.so.0];poll",
    "worker_thread_[k];schedule_[k]",
]

HELD_UP = [
    f"{JUC}.ThreadPoolExecutor.runWorker_[j];{JUC}.DelayQueue.take_[j]",
    f"java.util.TimerThread.mainLoop_[j];{JUC}.CompletableFuture.get_[j];{PARK}",
    "java.util.TimerThread.mainLoop_[j];shop.Job.run_[j];java.lang.Thread.sleep_[j]",
    f"shop.Orders.post_[j];org.apache.tomcat.util.threads.TaskQueue.offer_[j];{PARK}",
    f"shop.Orders.get_[j];shop.Database.awaitReply_[j];{SELECT}",
    "WorkerThread::run;G1EvacuateRegionsTask::work;Mutex::lock;pthread_cond_wait",
    f"main;{EPOLL}",
    f"main;handle;await_reply;{EPOLL}",
    f"main;uv_run;uv__io_poll;{EPOLL}",
    f"start_thread;fetch_prices;uv_run;uv__io_poll;{EPOLL}",
    "start_thread;await_reply;uv_cond_wait;pthread_cond_wait",
    "main;g_main_loop_run;g_main_context_poll;poll",
    "start_thread;fetch_prices;g_main_loop_run;g_main_context_poll;poll",
    f"py::<module>;{ASYNCIO};py::EpollSelector.select;select_epoll_poll;{EPOLL}",
    "py::Thread.run;_PyEval_EvalFrameDefault;py::_worker;PyThread_acquire_lock_timed;sem_wait",
    f"main;fetch_file;{ACCEPT}",
    f"app.Ftp.dataTransfer_[j];java.net.ServerSocket.accept_[j];{JAVA_ACCEPT}",
    f"{PHP_FPM};php_execute_script;execute_ex;[php-fpm8.2];{ACCEPT}",
    "main;run_child;sigsuspend",
    "main;accept_order;pthread_cond_wait",
    "main;read;schedule_[k];--;main;accept4",
    f"PostgresMain;heap_update;XactLockTableWait;LockAcquireExtended;[postgres];ProcSleep;{LATCH}",
    f"PostmasterMain;[postgres];select;[libc.so.6];[postgres];StartAutoVacWorker;[postgres];{LATCH}",
    f"CheckpointerMain;CreateCheckPoint;CheckpointWriteDelay;{LATCH}",
    f"PostgresMain;PortalRun;DoCopy;CopyFrom;[postgres];{CLIENT}",
    f"ngx_process_events_and_timers;[nginx];[nginx];[libclient.so];{EPOLL}",
    "bioProcessBackgroundJobs;fdatasync;schedule_[k]",
    "aeMain;[redis];epoll_wait;handle_mm_fault_[k];schedule_[k]",
    f"node::SpinEventLoop;uv_run;uv__io_poll;[node];node::SyncProcessRunner::Spawn;uv_run;{EPOLL}",
    f"runtime.findRunnable;runtime.gcstopm;runtime.stopm;{GO_PARK}",
    f"runtime.schedule;runtime.stoplockedm;{GO_PARK}",
    f"py::<module>;py::serve;py::handle;{ASYNCIO};py::EpollSelector.select;{EPOLL}",
    f"py::<module>;{ASYNCIO};py::Handle._run;py::handle;clock_nanosleep",
    "gomp_thread_start;solve._omp_fn.0;gomp_team_barrier_wait_end;syscall",
    "main;handle;g_dbus_connection_call_sync;g_main_loop_run;g_main_context_poll;poll",
    "worker_thread_[k];process_one_work_[k];schedule_[k]",
    "kthread_worker_fn_[k];loop_process_work_[k];msleep_[k];schedule_[k]",
]


def kept(tmp_path, stack, event):
    path = synthetic.write_recording(tmp_path / "r", [synthetic.sample(event, stack, 1, 1000)])
    return parse_folded(hearth("report", path, "--hide-idle", "--format", "folded").stdout).total() > 0


@pytest.mark.parametrize("stack", IDLE)
def test_a_wait_for_work_goes(tmp_path, stack):
    assert not kept(tmp_path, stack, "offcpu")


@pytest.mark.parametrize("stack", HELD_UP)
def test_any_other_wait_stays(tmp_path, stack):
    assert kept(tmp_path, stack, "offcpu")


@pytest.mark.parametrize("event", ["cpu", "runq", "cpu-time", "branch-misses", "malloc"])
def test_what_is_no_wait_is_never_idle(tmp_path, event):
    assert kept(tmp_path, IDLE[0], event)
