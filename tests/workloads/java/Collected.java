import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.LinkedList;
import java.util.List;

/**
 * Says "ready". After a line of input, the main thread holds a monitor for good and another thread waits for
 * it, while one full collection follows another for 0.7 s. Then it says "done".
 */
public class Collected {
    static final List<Object> KEPT = new LinkedList<>();
    static volatile String task;
    static int sink;

    static final class Ledger {}

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 500_000; i++) {
            KEPT.add(new Object());
        }
        Ledger ledger = new Ledger();
        Thread waiter = new Thread(() -> {
            try {
                task = Files.readSymbolicLink(Paths.get("/proc/thread-self")).toString();
            } catch (IOException failure) {
                throw new IllegalStateException(failure);
            }
            synchronized (ledger) {
                sink++;
            }
        }, "waiter");
        waiter.setDaemon(true);
        System.out.println("ready");
        System.in.read();
        synchronized (ledger) {
            waiter.start();
            while (task == null || waiter.getState() != Thread.State.BLOCKED) {
                Thread.sleep(1);
            }
            while (!new String(Files.readAllBytes(Paths.get("/proc", task, "stat"))).contains(") S ")) {
                Thread.sleep(1);
            }
            for (long endNs = System.nanoTime() + 700_000_000; System.nanoTime() < endNs; ) {
                System.gc();
            }
            System.out.println("done");
            Thread.sleep(Long.MAX_VALUE);
        }
    }
}
