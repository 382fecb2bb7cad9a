import java.lang.reflect.Method;
import java.util.concurrent.locks.LockSupport;

/**
 * One virtual thread that works 40 calls deep and yields often, so that most of its frames stay in the heap,
 * and one that is parked for good. Compiles for Java 8, and runs on JDK 21 and later.
 */
public class Virtual {
    static long sink;

    static void work() {
        for (long i = 0; i < 300_000; i++) sink = sink * sink + i;
    }

    static void descend(int depth) {
        if (depth > 1) {
            descend(depth - 1);
            return;
        }
        for (int i = 0; i < 3; i++) {
            Thread.yield();
            work();
        }
    }

    static void serve() {
        for (int i = 0; ; i++) {
            descend(40);
            if (i == 100) System.out.println("warm");
        }
    }

    static void parkForGood() {
        while (true) LockSupport.park();
    }

    public static void main(String[] arguments) throws Exception {
        Method start = Thread.class.getMethod("startVirtualThread", Runnable.class);
        start.invoke(null, (Runnable) Virtual::parkForGood);
        ((Thread) start.invoke(null, (Runnable) Virtual::serve)).join();
    }
}
