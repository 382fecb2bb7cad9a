import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.locks.ReentrantLock;

/** Newcomers COUNT: after a line of input, starts one thread after another, and each waits for a lock. */
public class Newcomers {
    static final ReentrantLock LOCK = new ReentrantLock();
    static volatile String task;

    static void post() {
        try {
            task = Files.readSymbolicLink(Paths.get("/proc/thread-self")).toString();
        } catch (java.io.IOException failure) {
            throw new IllegalStateException(failure);
        }
        LOCK.lock();
        LOCK.unlock();
    }

    static boolean sleepsAtLock(Thread thread) throws Exception {
        return thread.getState() == Thread.State.WAITING
                && new String(Files.readAllBytes(Paths.get("/proc", task, "stat"))).contains(") S ");
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
        for (int i = 0; i < Integer.parseInt(arguments[0]); i++) {
            LOCK.lock();
            Thread thread = new Thread(Newcomers::post, "newcomer-" + i);
            thread.start();
            do {
                Thread.sleep(1);
            } while (!sleepsAtLock(thread));
            Thread.sleep(2);
            LOCK.unlock();
            thread.join();
        }
        System.out.println("done");
        Thread.sleep(Long.MAX_VALUE);
    }
}
