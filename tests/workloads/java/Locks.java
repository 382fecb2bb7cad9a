import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.concurrent.locks.StampedLock;

/**
 * Locks HOLD_MS: sets up a deadlock and says "ready". After a line of input, each kind of lock is held by an
 * auditor while posters queue for it, beside threads that wait for other things. Then it prints, for each
 * auditor, the least and the most microseconds that its posters can have waited while it held the lock.
 */
public class Locks {
    static final int POSTERS = 4;
    static final int ROUNDS = 3;
    static final Map<String, String> TRUTH = new ConcurrentHashMap<>();
    static long holdMs;

    interface Work {
        void run() throws Exception;
    }

    interface Guard {
        void around(Work work) throws Exception;
    }

    static final class Ledger {
        synchronized void around(Work work) throws Exception {
            work.run();
        }

        static synchronized void aroundStatic(Work work) throws Exception {
            work.run();
        }
    }

    static final class Mailbox {}

    static final class Account {}

    static Guard guard(Lock lock) {
        return work -> {
            lock.lock();
            try {
                work.run();
            } finally {
                lock.unlock();
            }
        };
    }

    static Thread start(String name, Work work) {
        Thread thread = new Thread(() -> {
            try {
                work.run();
            } catch (Exception failure) {
                throw new IllegalStateException(failure);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void waitUntil(Callable<Boolean> condition) throws Exception {
        while (!condition.call()) {
            Thread.sleep(1);
        }
    }

    static String ownTask() throws Exception {
        return Files.readSymbolicLink(Paths.get("/proc/thread-self")).toString();
    }

    /** Java calls a thread blocked a little before the kernel does. */
    static boolean isAsleep(Thread thread, String task) throws Exception {
        return thread.getState() != Thread.State.RUNNABLE
                && new String(Files.readAllBytes(Paths.get("/proc", task, "stat"))).contains(") S ");
    }

    /** A thread that takes a lock whenever it is asked to. */
    static final class Poster {
        final Semaphore asked = new Semaphore(0);
        final Semaphore served = new Semaphore(0);
        final AtomicLong beganNs = new AtomicLong();
        final Thread thread;
        volatile String task;

        Poster(String name, Guard guard) {
            thread = start(name, () -> {
                task = ownTask();
                for (;;) {
                    asked.acquire();
                    post(guard);
                    served.release();
                }
            });
        }

        void post(Guard guard) throws Exception {
            Work nothing = () -> {};
            beganNs.set(System.nanoTime());
            guard.around(nothing);
        }

        void queue() throws Exception {
            beganNs.set(0);
            asked.release();
            waitUntil(() -> beganNs.get() != 0 && isAsleep(thread, task));
        }
    }

    /** Queues the posters, does `meanwhile` after each, and sleeps. Adds to the least and the most. */
    static void audit(Guard guard, List<Poster> posters, Work meanwhile, long[] boundsNs) throws Exception {
        long[] sumsNs = new long[2];
        guard.around(() -> {
            for (Poster poster : posters) {
                poster.queue();
                sumsNs[1] += poster.beganNs.get();
                meanwhile.run();
            }
            long queuedNs = System.nanoTime();
            Thread.sleep(holdMs);
            boundsNs[0] += POSTERS * (System.nanoTime() - queuedNs);
        });
        boundsNs[1] += POSTERS * System.nanoTime() - sumsNs[1];
    }

    /** Its threads stay, since one that ends soon may keep the kernel's short name. */
    static CountDownLatch scene(String name, Guard auditors, Guard others, Work meanwhile) {
        CountDownLatch over = new CountDownLatch(1);
        start(name + "-auditor", () -> {
            List<Poster> posters = new ArrayList<>();
            for (int i = 0; i < POSTERS; i++) {
                posters.add(new Poster(name + "-poster", others));
            }
            long[] boundsNs = new long[2];
            for (int round = 0; round < ROUNDS; round++) {
                audit(auditors, posters, meanwhile, boundsNs);
                for (Poster poster : posters) {
                    poster.served.acquire();
                }
            }
            TRUTH.put(name, "[" + boundsNs[0] / 1000 + ", " + boundsNs[1] / 1000 + "]");
            over.countDown();
            Thread.sleep(Long.MAX_VALUE);
        });
        return over;
    }

    static CountDownLatch scene(String name, Guard guard) {
        return scene(name, guard, guard, () -> {});
    }

    /** The first in the queue gives up, and wakes the next without having had the lock. */
    static CountDownLatch impatientScene() {
        ReentrantLock lock = new ReentrantLock();
        Guard auditors = work -> guard(lock).around(() -> {
            Thread impatient = start("impatient", () -> {
                if (lock.tryLock(holdMs / 2, TimeUnit.MILLISECONDS)) {
                    lock.unlock();
                }
            });
            waitUntil(() -> lock.hasQueuedThreads() || !impatient.isAlive());
            work.run();
        });
        return scene("patient", auditors, guard(lock), () -> {});
    }

    /** Returns once it awaits, with a semaphore that it releases before each wait. */
    static Semaphore startConsumer(String name, Guard guard, Work await) throws Exception {
        Semaphore waiting = new Semaphore(0);
        CompletableFuture<String> task = new CompletableFuture<>();
        Thread thread = start(name + "-consumer", () -> guard.around(() -> {
            task.complete(ownTask());
            for (;;) {
                waiting.release();
                await.run();
            }
        }));
        waitUntil(() -> isAsleep(thread, task.get()));
        return waiting;
    }

    /** The auditor's release wakes a consumer that it has notified, and not a poster. */
    static CountDownLatch notifyingScene(String name, Guard guard, Semaphore waiting, Work notify) {
        Guard auditors = work -> {
            waiting.acquire();
            guard.around(() -> {
                notify.run();
                work.run();
            });
        };
        return scene(name, auditors, guard, () -> {});
    }

    /** A young lock, which is collected between the first poster and the second. */
    static CountDownLatch movingScene() {
        Guard guard = guard(new ReentrantLock());
        AtomicLong calls = new AtomicLong();
        return scene("moving", guard, guard, () -> {
            if (calls.getAndIncrement() == 0) {
                System.gc();
            }
        });
    }

    /** Its time in Object.wait runs out while the auditor has the monitor. */
    static Thread reentryScene() {
        Mailbox mailbox = new Mailbox();
        return start("reentry-poster", () -> {
            synchronized (mailbox) {
                Thread poster = Thread.currentThread();
                Thread auditor = start("reentry-auditor", () -> {
                    synchronized (mailbox) {
                        waitUntil(() -> poster.getState() == Thread.State.BLOCKED);
                        Thread.sleep(holdMs);
                    }
                });
                while (auditor.isAlive()) {
                    mailbox.wait(holdMs / 2);
                }
            }
        });
    }

    static void idle(Work wait) {
        start("idler", () -> {
            for (;;) {
                wait.run();
            }
        });
    }

    static void startIdlers() {
        Object object = new Object();
        ReentrantLock lock = new ReentrantLock();
        idle(() -> {
            synchronized (object) {
                object.wait(20);
            }
        });
        idle(() -> guard(lock).around(() -> lock.newCondition().await(20, TimeUnit.MILLISECONDS)));
        idle(() -> new LinkedBlockingQueue<>().take());
        idle(() -> new CountDownLatch(1).await(20, TimeUnit.MILLISECONDS));
        idle(() -> new Semaphore(0).tryAcquire(20, TimeUnit.MILLISECONDS));
        idle(() -> new CompletableFuture<>().get());
        ExecutorService pool = Executors.newSingleThreadExecutor(work -> {
            Thread thread = new Thread(work, "idler");
            thread.setDaemon(true);
            return thread;
        });
        idle(() -> pool.submit(() -> LockSupport.parkNanos(20_000_000)).get());
    }

    static void transfer(Guard from, Guard to, CountDownLatch bothHave) throws Exception {
        from.around(() -> {
            bothHave.countDown();
            waitUntil(() -> bothHave.getCount() == 0);
            to.around(() -> {});
        });
    }

    static void deadlock() throws Exception {
        Account account = new Account();
        Guard monitor = work -> {
            synchronized (account) {
                work.run();
            }
        };
        ReentrantLock lock = new ReentrantLock();
        CountDownLatch bothHave = new CountDownLatch(2);
        start("has-monitor", () -> transfer(monitor, guard(lock), bothHave));
        Thread second = start("has-lock", () -> transfer(guard(lock), monitor, bothHave));
        waitUntil(() -> lock.hasQueuedThreads() && second.getState() == Thread.State.BLOCKED);
    }

    public static void main(String[] arguments) throws Exception {
        holdMs = Long.parseLong(arguments[0]);
        deadlock();
        startIdlers();
        System.out.println("ready");
        System.in.read();
        startIdlers();
        Ledger notified = new Ledger();
        ReentrantLock signalled = new ReentrantLock();
        Condition condition = signalled.newCondition();
        // The collection moves their locks while they wait.
        Semaphore awaitsNotice = startConsumer("notified", notified::around, notified::wait);
        Semaphore awaitsSignal = startConsumer("signalled", guard(signalled), condition::await);
        movingScene().await();
        Thread reentry = reentryScene();
        ReentrantReadWriteLock readWrite = new ReentrantReadWriteLock();
        for (CountDownLatch over : new CountDownLatch[] {
                scene("monitor", new Ledger()::around), scene("class", Ledger::aroundStatic),
                scene("reentrant", guard(new ReentrantLock())),
                scene("stamped", guard(new StampedLock().asWriteLock())),
                scene("readwrite", guard(readWrite.writeLock()), guard(readWrite.readLock()), () -> {}),
                notifyingScene("notified", notified::around, awaitsNotice, notified::notifyAll),
                notifyingScene("signalled", guard(signalled), awaitsSignal, condition::signal),
                impatientScene()}) {
            over.await();
        }
        reentry.join();
        StringJoiner json = new StringJoiner(", ", "{", "}");
        TRUTH.forEach((name, bounds) -> json.add("\"" + name + "\": " + bounds));
        System.out.println(json);
        Thread.sleep(Long.MAX_VALUE);
    }
}
