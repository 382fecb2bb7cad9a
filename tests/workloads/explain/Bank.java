import com.sun.net.httpserver.HttpServer;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Bank SCENE PEER_PORT: a web service with a pool of workers, and the fault that SCENE names.
 * Prints its port. Each line of input is a number of idle threads to add.
 */
public class Bank {
    static volatile long result;
    static final byte[][] RECENT_STATEMENTS = new byte[600][];
    static Object[] history;

    static final class Ledger {
        synchronized void post() {
            result++;
        }

        synchronized void audit() {
            pause(120);
        }

        synchronized void revalue(Rates rates) {
            rates.convert();
        }
    }

    static final class Rates {
        private final ReentrantLock lock = new ReentrantLock();

        void convert() {
            lock.lock();
            result++;
            lock.unlock();
        }

        void recalculate() {
            lock.lock();
            result = hash(60_000_000);
            lock.unlock();
        }

        void download() {
            lock.lock();
            pause(200);
            lock.unlock();
        }
    }

    static long hash(int rounds) {
        long hash = result;
        for (int i = 0; i < rounds; i++) {
            hash = hash * 31 + (hash >> 7);
        }
        return hash;
    }

    static void pause(int milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static void scoreRisk() {
        long score = result;
        for (int i = 0; i < 30_000_000; i++) {
            score = score * 31 + (score >> 7);
        }
        result = score;
    }

    /** The history leaves little of the heap to statements, and every full collection goes through it. */
    static void loadHistory() {
        for (long left = Runtime.getRuntime().maxMemory() * 6 / 10; left > 0; left -= 24) {
            history = new Object[] {history};
        }
    }

    static void printStatement() {
        for (int i = 0; i < 300; i++) {
            RECENT_STATEMENTS[(int) (result++ % RECENT_STATEMENTS.length)] = new byte[16 << 10];
        }
    }

    static void checkCredit(int port) {
        try (Socket bureau = new Socket(InetAddress.getLoopbackAddress(), port)) {
            bureau.getOutputStream().write('\n');
            result = bureau.getInputStream().read();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    static void repeat(String thread, int milliseconds, Runnable chore) {
        Executors.newSingleThreadScheduledExecutor(task -> new Thread(task, thread))
            .scheduleWithFixedDelay(chore, 0, milliseconds, TimeUnit.MILLISECONDS);
    }

    /** Starts the scene's chores, and returns what each request does. */
    static Runnable stage(String scene, int peerPort) {
        Ledger ledger = new Ledger();
        Rates rates = new Rates();
        switch (scene) {
            case "healthy":
                return ledger::post;
            case "hot":
                return Bank::scoreRisk;
            case "sleeping_holder":
                repeat("auditor", 30, ledger::audit);
                return ledger::post;
            case "computing_holder":
                repeat("actuary", 30, rates::recalculate);
                return rates::convert;
            case "chain":
                repeat("valuer", 30, () -> ledger.revalue(rates));
                repeat("downloader", 30, rates::download);
                return ledger::post;
            case "gc":
                loadHistory();
                return Bank::printStatement;
            case "slow_peer":
                return () -> checkCredit(peerPort);
            default:
                throw new IllegalArgumentException(scene);
        }
    }

    public static void main(String[] arguments) throws IOException {
        Runnable request = stage(arguments[0], Integer.parseInt(arguments[1]));
        AtomicInteger workers = new AtomicInteger();
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        server.setExecutor(
            Executors.newFixedThreadPool(8, task -> new Thread(task, "teller-" + workers.incrementAndGet())));
        server.createContext("/", exchange -> {
            request.run();
            exchange.sendResponseHeaders(200, -1);
            exchange.close();
        });
        server.start();
        repeat("metrics", 250, () -> hash(1000));
        System.out.println(server.getAddress().getPort());

        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            ((ThreadPoolExecutor) Executors.newFixedThreadPool(Integer.parseInt(line))).prestartAllCoreThreads();
            System.out.println("added");
        }
        System.exit(0);
    }
}
