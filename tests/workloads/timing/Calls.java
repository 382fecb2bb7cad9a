import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.Collections;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.IntFunction;

/**
 * Calls of every shape, a known number of times. Each round prints what it measured of inner and outer, from
 * inside and from outside: the true time lies between. With "wait" it obeys its input: an empty line is a round,
 * "probe" prints whether a method is instrumented, "hold" begins a call that never ends, and "halt" halts.
 */
public class Calls {
    static final long MS = 1000000;
    static final long[] INNER = new long[2];
    static final long[] OUTER = new long[2];
    static volatile long sink;

    static void inner(long duration) {
        long start = System.nanoTime();
        long end = start;
        while (end - start < duration) {
            end = System.nanoTime();
        }
        INNER[0] += end - start;
    }

    static void callInner(long duration) {
        long start = System.nanoTime();
        inner(duration);
        INNER[1] += System.nanoTime() - start;
    }

    static void outer(boolean hold) throws InterruptedException {
        long start = System.nanoTime();
        for (int i = 0; i < 3; i++) {
            callInner(2 * MS);
        }
        if (hold) {
            System.out.println("holding");
            Thread.sleep(Long.MAX_VALUE);
        }
        OUTER[0] += System.nanoTime() - start;
    }

    static long fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static void ping(int depth) {
        if (depth > 0) {
            pong(depth - 1);
        }
    }

    static void pong(int depth) {
        ping(depth);
    }

    static double pay(int order, double price) {
        if (order % 4 == 0) {
            throw new IllegalStateException("declined");
        }
        return price;
    }

    static void pay(String voucher) {
        sink += voucher.length();
    }

    static synchronized double checkout(int order) {
        try {
            return pay(order, 1.5);
        } finally {
            sink++;
        }
    }

    static void overflow() {
        overflow();
    }

    static int empty(int value) {
        return value + 1;
    }

    static void witness() {
    }

    static void atExit() {
        sink++;
    }

    /** A nested class with a bridge method. */
    static class Cart implements Comparable<Cart> {
        Cart(int size) {
            this(size > 0 ? new StringBuilder("full") : new StringBuilder());
        }

        Cart(StringBuilder state) {
            sink += state.length();
        }

        @Override
        public int compareTo(Cart other) {
            return 0;
        }
    }

    /** Loaded by the first round, in a loader that, as in OSGi, sees only java.* of the JVM's classes. */
    public static class Plugin implements Runnable {
        @Override
        public void run() {
        }
    }

    static Runnable loadPlugin() throws Exception {
        URL[] path = {Calls.class.getProtectionDomain().getCodeSource().getLocation()};
        ClassLoader strict = new URLClassLoader(path, null) {
            @Override
            protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
                return name.startsWith("java.") ? super.loadClass(name, resolve) : findClass(name);
            }
        };
        return (Runnable) strict.loadClass("Calls$Plugin").getConstructor().newInstance();
    }

    static void runWorkers() throws InterruptedException {
        Thread[] threads = new Thread[8];
        for (int i = 0; i < threads.length; i++) {
            threads[i] = new Thread(() -> {
                for (int call = 0; call < 50000; call++) {
                    empty(call);
                }
            });
            threads[i].start();
        }
        for (Thread thread : threads) {
            thread.join();
        }
    }

    static void round() throws Exception {
        for (int i = 0; i < 20; i++) {
            long start = System.nanoTime();
            outer(false);
            OUTER[1] += System.nanoTime() - start;
        }
        callInner(30 * MS);
        fibonacci(12);
        ping(200);
        for (int order = 0; order < 40; order++) {
            try {
                checkout(order);
            } catch (IllegalStateException declined) {
                pay("later");
            }
        }
        try {
            overflow();
        } catch (StackOverflowError expected) {
            sink++;
        }
        Comparable<Cart> cart = new Cart(1);
        cart.compareTo(null);
        sink += UUID.fromString("0-0-0-0-0").variant();
        loadPlugin().run();
        runWorkers();
        boolean seesAsm = ClassLoader.getSystemResource("org/objectweb/asm/ClassReader.class") != null;
        System.out.printf("{\"inner\": [%d, %d], \"outer\": [%d, %d], \"sees_asm\": %b}%n", INNER[0], INNER[1],
                OUTER[0], OUTER[1], seesAsm);
    }

    static void printCost(int calls) {
        double best = Double.MAX_VALUE;
        for (int pass = 0; pass < 5; pass++) {
            long start = System.nanoTime();
            for (int call = 0; call < calls; call++) {
                sink = empty(call);
            }
            best = Math.min(best, (double) (System.nanoTime() - start) / calls);
        }
        System.out.println(best);
    }

    static int doze() throws InterruptedException {
        Thread.sleep(5);
        return empty(0);
    }

    static void dozeInVirtualThreads() throws Exception {
        ExecutorService executor =
                (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        executor.invokeAll(Collections.<Callable<Integer>>nCopies(5000, Calls::doze));
    }

    static void obey() throws Exception {
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            if (line.equals("halt")) {
                Runtime.getRuntime().halt(7);
            } else if (line.equals("hold")) {
                outer(true);
            } else if (line.equals("probe")) {
                System.out.println(isInstrumented() ? "instrumented" : "original");
            } else {
                round();
            }
        }
    }

    /** Stands in for hearth's recorder during one call, to see whether the method still calls the probe. */
    static boolean isInstrumented() throws Exception {
        long before = sink;
        IntFunction<Object> spy = method -> {
            sink++;
            return null;
        };
        java.lang.reflect.Method install = Class.forName("java.lang.HearthProbe1")
                .getMethod("install", IntFunction.class);
        if (!(Boolean) install.invoke(null, spy)) {
            return true;
        }
        witness();
        install.invoke(null, new Object[] {null});
        return sink != before;
    }

    public static void main(String[] arguments) throws Exception {
        Runtime.getRuntime().addShutdownHook(new Thread(Calls::atExit));
        if (arguments.length == 0) {
            round();
        } else if (arguments[0].equals("cost")) {
            printCost(Integer.parseInt(arguments[1]));
        } else if (arguments[0].equals("virtual")) {
            dozeInVirtualThreads();
        } else {
            obey();
        }
    }
}
