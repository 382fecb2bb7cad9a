package hearth.engine;

import java.util.Arrays;
import java.util.Map;

/** The call paths and histograms of some of the threads. There are several, so that threads rarely contend. */
final class Stripe {
    private static final int PARENT_WORD = 2;
    private static final int ENTERED_WORD = 3;
    private static final int TIMED_WORD = 4;
    private static final int THROWN_WORD = 5;
    private static final int TOTAL_WORD = 6;
    private static final int SELF_WORD = 7;
    private static final int MAX_WORD = 8;
    private static final int PATH_WORDS = 9;

    private static final int OCTAVE_WORD = 2;
    private static final int FIRST_BUCKET_WORD = 3;
    private static final int STEP_BITS = 5;
    private static final int STEPS = 1 << STEP_BITS;

    /** A method under one chain of callers. */
    static final class Path {
        final Slowest slowest;
        private final Path parent;
        private final int method;
        private final int record;
        /** The same caller calls the same method further out too. */
        private boolean repeats;
        private Path[] callees = new Path[0];
        private int[] octaves;

        private Path(Path parent, int method, int record, Slowest slowest) {
            this.slowest = slowest;
            this.parent = parent;
            this.method = method;
            this.record = record;
        }
    }

    private final Counters counters;
    /** By method. All stripes share it. */
    private final Map<Integer, Slowest> slowest;
    private final Path root = new Path(null, Counters.NONE, Counters.NONE, null);
    private boolean open;

    Stripe(Counters counters, Map<Integer, Slowest> slowest) {
        this.counters = counters;
        this.slowest = slowest;
    }

    /** Once it has returned from closing, nothing more is counted. */
    synchronized void setOpen(boolean open) {
        this.open = open;
    }

    /** Counts a call. Null when it is not to be timed. The caller is null for an outermost call. */
    synchronized Path enter(Path caller, int method) {
        if (!open) {
            return null;
        }
        Path path = callee(caller == null ? root : caller, method);
        if (path == null) {
            counters.addLost(1);
        } else {
            counters.add(path.record, ENTERED_WORD, 1);
        }
        return path;
    }

    synchronized void leave(Path path, long totalNs, long selfNs, int thrown) {
        if (!open) {
            return;
        }
        counters.add(path.record, TIMED_WORD, 1);
        counters.add(path.record, THROWN_WORD, thrown);
        counters.add(path.record, TOTAL_WORD, totalNs);
        counters.add(path.record, SELF_WORD, selfNs);
        counters.set(path.record, MAX_WORD, Math.max(totalNs, counters.get(path.record, MAX_WORD)));
        addToHistogram(path, totalNs);
    }

    synchronized void keepSlow(Path path, long startNs, long totalNs, long thread, String threadName) {
        if (open) {
            path.slowest.keep(startNs, totalNs, thread, threadName);
        }
    }

    private Path callee(Path caller, int method) {
        int low = 0;
        int high = caller.callees.length;
        while (low < high) {
            int middle = (low + high) >>> 1;
            Path path = caller.callees[middle];
            if (path.method == method) {
                return path;
            } else if (path.method < method) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Path path = create(caller, method);
        if (path != null) {
            Path[] grown = Arrays.copyOf(caller.callees, caller.callees.length + 1);
            System.arraycopy(caller.callees, low, grown, low + 1, caller.callees.length - low);
            grown[low] = path;
            caller.callees = grown;
        }
        return path;
    }

    /** Recursion is folded as include/call_timing.h describes. */
    private Path create(Path caller, int method) {
        Path same = caller;
        boolean onlyRepeats = true;
        for (; same != root; same = same.parent) {
            onlyRepeats &= same.repeats;
            if (same.method == method && same.parent.method == caller.method) {
                break;
            }
        }
        if (same != root && onlyRepeats) {
            return same;
        }
        int record = counters.allocate(Counters.PATH, PATH_WORDS, method);
        if (record == Counters.NONE) {
            return null;
        }
        counters.set(record, PARENT_WORD, caller.record);
        slowest.putIfAbsent(method, new Slowest(counters, method));
        Path path = new Path(caller, method, record, slowest.get(method));
        path.repeats = same != root;
        return path;
    }

    /** The buckets are those of duration_bucket in include/call_timing.h. */
    private void addToHistogram(Path path, long ns) {
        int octave = Math.max(0, Long.SIZE - Long.numberOfLeadingZeros(ns) - STEP_BITS);
        int step = (int) (ns >>> Math.max(0, octave - 1)) & (STEPS - 1);
        if (path.octaves == null) {
            path.octaves = new int[Long.SIZE - STEP_BITS];
        }
        if (path.octaves[octave] == Counters.NONE) {
            int record = counters.allocate(Counters.OCTAVE, FIRST_BUCKET_WORD + STEPS, path.record);
            if (record == Counters.NONE) {
                return;
            }
            counters.set(record, OCTAVE_WORD, octave);
            path.octaves[octave] = record;
        }
        counters.add(path.octaves[octave], FIRST_BUCKET_WORD + step, 1);
    }
}
