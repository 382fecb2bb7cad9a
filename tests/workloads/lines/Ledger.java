package shop;

import java.lang.management.ManagementFactory;

/** As ledger.c. */
public class Ledger {
    static long sink = 3;

    static long settle(long x, long steps) {
        for (long i = 0; i < 9 * steps; i++) x = x * x * x * x * x * x * x * x + i; // HOT
        for (long i = 0; i < steps; i++) x = x * x * x * x * x * x * x * x + i; // WARM
        return x;
    }

    public static void main(String[] arguments) throws InterruptedException {
        var threads = ManagementFactory.getThreadMXBean();
        long milliseconds = Long.parseLong(arguments[0]);
        for (long step = 0, last = 0; milliseconds > 0; step++) {
            sink = settle(sink, 2000 + step * 37 % 2001);
            long now = threads.getCurrentThreadCpuTime() / 1000000;
            milliseconds -= now != last ? 1 : 0;
            last = now;
        }
        for (int i = 0; i < 5; i++) {
            Thread.sleep(10); // ASLEEP
        }
    }
}
