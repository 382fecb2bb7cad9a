import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Semaphore;

/**
 * Each of several threads makes one slow call of serve among thousands of fast ones, and prints what it measured of
 * it. With "wait" it reads a line before it begins, and its threads last until the input ends.
 */
public final class SlowCalls {
    private static final int FAST_CALLS = 5000;
    private static final int SLOW_MS = 300;
    private static final Object LEDGER = new Object();
    private static final Semaphore HELD = new Semaphore(0);
    private static final Semaphore WANTED = new Semaphore(0);
    private static final Semaphore DONE = new Semaphore(0);
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    private static final List<Object> HEAP = new ArrayList<>();
    private static volatile long steps;

    private SlowCalls() {
    }

    /** Before Java 9 it is rounded down to a millisecond. */
    private static long now() {
        Instant now = Instant.now();
        return now.getEpochSecond() * 1_000_000_000 + now.getNano();
    }

    private static String tid() {
        try {
            return Files.readSymbolicLink(Paths.get("/proc/thread-self")).getFileName().toString();
        } catch (IOException unexpected) {
            throw new UncheckedIOException(unexpected);
        }
    }

    private static void sleep() {
        try {
            Thread.sleep(SLOW_MS);
        } catch (InterruptedException unexpected) {
            throw new IllegalStateException(unexpected);
        }
    }

    static void nap() {
        sleep();
    }

    static void compute() {
        long endNs = THREADS.getCurrentThreadCpuTime() + SLOW_MS * 1_000_000L;
        while (THREADS.getCurrentThreadCpuTime() < endNs) {
            for (int i = 0; i < 20_000; i++) {
                steps++;
            }
        }
    }

    static void post() {
        WANTED.release();
        synchronized (LEDGER) {
            steps++;
        }
    }

    static void audit() {
        synchronized (LEDGER) {
            HELD.release();
            WANTED.acquireUninterruptibly();
            sleep();
        }
    }

    static void collect() {
        System.gc();
    }

    static void serve(Runnable work, long[] insideNs) {
        if (work != null) {
            insideNs[0] = now();
            work.run();
            insideNs[1] = now();
        }
    }

    private static void serveFast() {
        for (int i = 0; i < FAST_CALLS; i++) {
            serve(null, null);
        }
    }

    private static void work(Runnable work) {
        long[] insideNs = new long[2];
        serveFast();
        long beforeNs = now();
        serve(work, insideNs);
        long afterNs = now();
        serveFast();
        System.out.println("{\"thread\": \"" + Thread.currentThread().getName() + "\", \"tid\": " + tid()
                + ", \"start\": [" + beforeNs + ", " + insideNs[0] + "], \"end\": [" + insideNs[1] + ", " + afterNs
                + "]}");
        DONE.release();
    }

    private static Thread start(String name, Runnable work) {
        Thread thread = new Thread(() -> {
            work(work);
            new Semaphore(0).acquireUninterruptibly();
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    private static void serveAll() {
        new Thread(SlowCalls::audit, "auditor").start();
        HELD.acquireUninterruptibly();
        start("sleeper with a long name", SlowCalls::nap);
        start("computer", SlowCalls::compute);
        start("poster", SlowCalls::post);
        DONE.acquireUninterruptibly(3);
    }

    /** One call is held up by a collection, which another only sleeps through. */
    private static void serveBesideCollection() throws InterruptedException, IOException {
        for (int i = 0; i < 2_000_000; i++) {
            HEAP.add(new int[1]);
        }
        Path[] status = new Path[1];
        Thread sleeper = start("sleeper", () -> {
            status[0] = Paths.get("/proc/self/task", tid(), "status");
            HELD.release();
            WANTED.acquireUninterruptibly();
        });
        HELD.acquire();
        while (sleeper.getState() != Thread.State.WAITING
                || !Files.readAllLines(status[0]).contains("State:\tS (sleeping)")) {
            Thread.sleep(1);
        }
        start("collector", SlowCalls::collect);
        DONE.acquire();
        sleep();
        WANTED.release();
        DONE.acquire();
    }

    public static void main(String[] arguments) throws Exception {
        String mode = arguments.length == 0 ? "" : arguments[0];
        if (mode.equals("collect")) {
            serveBesideCollection();
        } else if (mode.equals("virtual")) {
            Runnable work = () -> work(SlowCalls::nap);
            Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, work);
            DONE.acquire();
        } else if (mode.equals("wait")) {
            System.out.println("ready");
            System.in.read();
            serveAll();
            System.out.println("done");
            System.in.read();
        } else {
            serveAll();
        }
    }
}
