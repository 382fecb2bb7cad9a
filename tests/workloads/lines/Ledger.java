package shop;

import java.lang.management.ManagementFactory;

/** Spends nine tenths of settle's time on one marked line and the rest on another, and then sleeps. */
public class Ledger {
    static long sink = 3;

    static long settle(long x, long steps) {
        for (long i = 0; i < 9 * steps; i++) x = x * x * x * x * x * x * x * x + i; // HOT
        for (long i = 0; i < steps; i++) x = x * x * x * x * x * x * x * x + i; // WARM
        return x;
    }

    public static void main(String[] arguments) throws InterruptedException {
        var threads = ManagementFactory.getThreadMXBean();
        long end = threads.getCurrentThreadCpuTime() + Long.parseLong(arguments[0]) * 1000000;
        for (long step = 0; threads.getCurrentThreadCpuTime() < end; step++) {
            sink = settle(sink, 2000 + step * 37 % 2001);
        }
        Thread.sleep(50); // ASLEEP
    }
}
