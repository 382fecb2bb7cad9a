import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Quitters COUNT: says "ready". After a line of input it takes that many locks, and never releases one. Two
 * threads queue for each. The first is interrupted, and wakes the second as it leaves. Then it says "done".
 */
public class Quitters {
    static Thread queue(String name, ReentrantLock lock) {
        Thread thread = new Thread(() -> {
            try {
                lock.lockInterruptibly();
            } catch (InterruptedException expected) {
                return;
            }
            throw new IllegalStateException("the lock was free");
        }, name);
        thread.setDaemon(true);
        thread.start();
        while (thread.getState() != Thread.State.WAITING) {
            LockSupport.parkNanos(50_000);
        }
        return thread;
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
        List<Thread> quitters = new ArrayList<>();
        for (int i = Integer.parseInt(arguments[0]); i > 0; i--) {
            ReentrantLock lock = new ReentrantLock();
            lock.lock();
            quitters.add(queue("quitter", lock));
            queue("stayer", lock);
        }
        for (Thread quitter : quitters) {
            quitter.interrupt();
            quitter.join();
        }
        System.out.println("done");
        Thread.sleep(Long.MAX_VALUE);
    }
}
