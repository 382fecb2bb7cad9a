import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;

/** Convoy SECONDS [mended]: eight workers share a price cache whose refresh sleeps while holding its lock. */
public class Convoy {
    static final class PriceCache {
        private Map<Integer, Long> prices = new HashMap<>();

        synchronized long priceOf(int item) {
            return prices.getOrDefault(item, 0L);
        }

        synchronized void refresh() {
            prices = fetchPrices();
        }

        void refreshOutsideTheLock() {
            Map<Integer, Long> fresh = fetchPrices();
            synchronized (this) {
                prices = fresh;
            }
        }
    }

    static Map<Integer, Long> fetchPrices() {
        waitForNetwork(80);
        return Map.of(1, System.nanoTime());
    }

    static void waitForNetwork(int milliseconds) {
        LockSupport.parkNanos(milliseconds * 1_000_000L);
    }

    static void saveOrder() {
        waitForNetwork(2);
    }

    static void serveOrders(PriceCache cache, LongAdder served) {
        for (;;) {
            cache.priceOf(1);
            saveOrder();
            served.increment();
        }
    }

    static void keepFresh(PriceCache cache, boolean mended) {
        for (;;) {
            if (mended) {
                cache.refreshOutsideTheLock();
            } else {
                cache.refresh();
            }
            LockSupport.parkNanos(20_000_000L);
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        PriceCache cache = new PriceCache();
        LongAdder served = new LongAdder();
        List<Thread> threads = new ArrayList<>();
        for (int i = 1; i <= 8; i++) {
            threads.add(new Thread(() -> serveOrders(cache, served), "worker-" + i));
        }
        threads.add(new Thread(() -> keepFresh(cache, arguments.length > 1), "refresher"));
        for (Thread thread : threads) {
            thread.setDaemon(true);
            thread.start();
        }
        int seconds = Integer.parseInt(arguments[0]);
        Thread.sleep(seconds * 1000L);
        System.out.println(served.sum() / seconds + " orders a second");
    }
}
