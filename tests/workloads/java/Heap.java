import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/** Carries out a command from each line of its input, and then prints the bytes that this allocated. */
public final class Heap {
    private static final com.sun.management.ThreadMXBean THREADS =
        (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
    private static final int MIB = 1 << 20;
    private static final List<Object> KEPT = new ArrayList<>();
    private static volatile Object sink;
    private static volatile long allocatedByOthers;

    static final class Order {
        long first;
        long second;
        long third;
    }

    private static long allocated() {
        return THREADS.getThreadAllocatedBytes(Thread.currentThread().getId());
    }

    /** Each of these two allocates until the thread's own count has reached the goal. */
    private static void orders(long goal) {
        while (allocated() < goal) {
            for (int i = 0; i < 256; i++) {
                sink = new Order();
            }
        }
    }

    private static void arrays(long goal, int bytes) {
        while (allocated() < goal) {
            for (int i = 0; i < 1 + 8192 / bytes; i++) {
                sink = new long[bytes / 8];
            }
        }
    }

    /** Three quarters of the bytes are small objects, in turns of uneven length, and the rest arrays. */
    private static void split(long total, int arrayBytes) {
        Random random = new Random(1);
        long inOrders = 0;
        long inArrays = 0;
        while (inOrders + inArrays < total) {
            long start = allocated();
            arrays(start + 1 + random.nextInt(32768), arrayBytes);
            long middle = allocated();
            inArrays += middle - start;
            double owed = 3.0 * inArrays - inOrders;
            double turn = arrayBytes > MIB ? owed : -Math.log(1 - random.nextDouble()) * owed;
            orders(middle + (long) turn);
            inOrders += allocated() - middle;
        }
        orders(allocated() + 3 * inArrays - inOrders);
    }

    private static void leak(int mebibytes) {
        Random random = new Random(1);
        for (int i = 0; i < mebibytes * 256; i++) {
            KEPT.add(new int[1020]);
            sink = new byte[random.nextInt(16384)];
        }
    }

    private static void shortThreads(int count) throws InterruptedException {
        for (int i = 0; i < count; i++) {
            Thread thread = new Thread(() -> {
                orders(100_000);
                allocatedByOthers += allocated();
            });
            thread.start();
            thread.join();
        }
    }

    /** Allocates, so many mebibytes at a time, until there is another command. */
    private static void churn(int mebibytes) throws IOException {
        while (System.in.available() == 0) {
            orders(allocated() + (long) mebibytes * MIB);
        }
    }

    private static void obey(String[] words) throws InterruptedException, IOException {
        int amount = Integer.parseInt(words[1]);
        if (words[0].equals("split")) {
            split((long) amount * MIB, Integer.parseInt(words[2]));
        } else if (words[0].equals("leak")) {
            leak(amount);
        } else if (words[0].equals("threads")) {
            shortThreads(amount);
        } else if (words[0].equals("churn")) {
            churn(amount);
        }
        for (int i = 0; i < amount && words[0].equals("gc"); i++) {
            System.gc();
        }
        for (int i = 0; i < amount && words[0].equals("dump"); i++) {
            Thread.getAllStackTraces();
        }
    }

    public static void main(String[] arguments) throws Exception {
        Thread.currentThread().setName("allocator-with-a-long-name");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        int number = 0;
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            long before = allocated() + allocatedByOthers;
            obey(line.split(" "));
            long bytes = allocated() + allocatedByOthers - before;
            System.out.println("done " + ++number + " " + bytes + " bytes");
        }
    }
}
