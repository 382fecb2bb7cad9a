import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;

/** Does some of everything that JFR records. Arguments: a scratch file, and how many rounds to compute. */
public final class Recorded {
    private static final Object LOCK = new Object();
    private static final Random RANDOM = new Random(1);
    private static volatile Object sink;

    private Recorded() {
    }

    private static void left(int path, int depth) {
        descend(path >> 1, depth - 1);
    }

    private static void right(int path, int depth) {
        descend(path >> 1, depth - 1);
    }

    private static void descend(int path, int depth) {
        if (depth == 0) {
            long[] numbers = new long[512];
            for (int i = 1; i < numbers.length; i++) {
                numbers[i] = numbers[i - 1] * 31 + i;
            }
            sink = numbers;
        } else if ((path & 1) == 0) {
            left(path, depth);
        } else {
            right(path, depth);
        }
    }

    private static void contend() throws InterruptedException {
        Thread other = new Thread(() -> {
            synchronized (LOCK) {
                LockSupport.parkNanos(30_000_000);
            }
        }, "contender with a long name");
        synchronized (LOCK) {
            other.start();
            while (other.getState() != Thread.State.BLOCKED) {
                Thread.sleep(5);
            }
            Thread.sleep(30);
            LOCK.wait(30);
        }
        other.join();
    }

    private static void transfer(OutputStream out, InputStream in) throws IOException {
        out.write(new byte[1000]);
        sink = in.read(new byte[600]);
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        contend();
        try (OutputStream out = new FileOutputStream(args[0]); InputStream in = new FileInputStream(args[0])) {
            transfer(out, in);
        }
        InetAddress loopback = InetAddress.getLoopbackAddress();
        try (ServerSocket server = new ServerSocket(0, 1, loopback);
             Socket client = new Socket(loopback, server.getLocalPort()); Socket served = server.accept()) {
            transfer(client.getOutputStream(), served.getInputStream());
        }
        for (int round = Integer.parseInt(args[1]); round > 0; round--) {
            descend(RANDOM.nextInt(1 << 14), round % 100 == 0 ? 40 : 14);
        }
    }
}
