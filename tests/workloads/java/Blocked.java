import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.locks.ReentrantLock;

/** Four threads with long names, each blocked for good in its own way. */
public class Blocked {
    static final Object MONITOR = new Object();
    static final ReentrantLock LOCK = new ReentrantLock();
    static int sink;

    interface Task {
        void run() throws Exception;
    }

    static void enterMonitor() {
        synchronized (MONITOR) {
            sink++;
        }
    }

    static void takeLock() {
        LOCK.lock();
    }

    static void sleep(long milliseconds, String[] unused) throws InterruptedException {
        Thread.sleep(milliseconds);
    }

    static void read(Socket socket) throws IOException {
        sink += socket.getInputStream().read();
    }

    static void start(String name, Task task) {
        new Thread(() -> {
            try {
                task.run();
            } catch (Exception failure) {
                throw new IllegalStateException(failure);
            }
        }, name).start();
    }

    public static void main(String[] arguments) throws Exception {
        InetAddress loopback = InetAddress.getLoopbackAddress();
        try (ServerSocket server = new ServerSocket(0, 1, loopback);
                Socket socket = new Socket(loopback, server.getLocalPort())) {
            LOCK.lock();
            synchronized (MONITOR) {
                start("blocked-worker-on-a-monitor", Blocked::enterMonitor);
                start("blocked-worker-on-a-lock", Blocked::takeLock);
                start("blocked-worker-in-a-sleep-caf\u00e9", () -> sleep(Integer.MAX_VALUE, arguments));
                start("blocked-worker-on-a-socket-\u6ce8\u6587", () -> read(socket));
                System.out.println("started");
                System.in.read();
                System.exit(0);
            }
        }
    }
}
