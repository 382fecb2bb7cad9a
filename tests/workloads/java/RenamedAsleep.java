import java.io.IOException;
import java.util.concurrent.locks.LockSupport;

/** A thread dozes until a line of input, and then sleeps for good. After another line, main renames it. */
public class RenamedAsleep {
    static volatile boolean dozes = true;

    static void lastNap() {
        for (;;) LockSupport.park();
    }

    public static void main(String[] arguments) throws IOException {
        Thread sleeper = new Thread(() -> {
            while (dozes) LockSupport.parkNanos(500000000);
            lastNap();
        }, "a-sleeper-with-its-old-name");
        sleeper.start();
        System.out.println("started");
        System.in.read();
        dozes = false;
        System.in.read();
        sleeper.setName("a-sleeper-with-its-new-name");
    }
}
