package hearth.engine;

import java.nio.charset.StandardCharsets;

/** The slowest calls of one method, over all threads and call paths. */
final class Slowest {
    private static final int KEPT = 5;

    private static final int DURATION_WORD = 2;
    private static final int START_WORD = 3;
    private static final int THREAD_WORD = 4;
    private static final int NAME_WORD = 5;
    private static final int NAME_WORDS = 16;

    private final Counters counters;
    private final int method;
    private final int[] records = new int[KEPT];
    private final long[] durationsNs = new long[KEPT];
    private volatile long shortestNs;

    Slowest(Counters counters, int method) {
        this.counters = counters;
        this.method = method;
    }

    /** This is all that an ordinary call pays. */
    boolean wants(long durationNs) {
        return durationNs > shortestNs;
    }

    synchronized void keep(long startNs, long durationNs, long thread, String threadName) {
        int place = shortestPlace();
        if (records[place] == Counters.NONE) {
            records[place] = counters.allocate(Counters.SLOW, NAME_WORD + NAME_WORDS, method);
        }
        if (durationNs <= durationsNs[place]) {
            return;
        }
        if (records[place] != Counters.NONE) {
            write(records[place], startNs, durationNs, thread, threadName.getBytes(StandardCharsets.UTF_8));
        }
        durationsNs[place] = durationNs;
        shortestNs = durationsNs[shortestPlace()];
    }

    private int shortestPlace() {
        int place = 0;
        for (int i = 1; i < KEPT; i++) {
            place = durationsNs[i] < durationsNs[place] ? i : place;
        }
        return place;
    }

    /** While it is half written the record has no duration, should the JVM be killed just then. */
    private void write(int record, long startNs, long durationNs, long thread, byte[] name) {
        synchronized (counters) {
            counters.set(record, DURATION_WORD, 0);
        }
        counters.set(record, START_WORD, startNs);
        counters.set(record, THREAD_WORD, thread);
        counters.setBytes(record, NAME_WORD, NAME_WORDS, name);
        synchronized (counters) {
            counters.set(record, DURATION_WORD, durationNs);
        }
    }
}
