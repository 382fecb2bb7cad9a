package hearth.engine;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.IntConsumer;
import java.util.function.IntFunction;

/** Follows each thread's timed calls. Whatever goes wrong in here must never reach the application. */
final class Recorder implements IntFunction<IntConsumer> {
    private static final int MAX_STRIPES = 64;

    /** One thread's calls in progress. */
    static final class Calls {
        /** Set while the thread runs the agent's own code, whose calls of timed methods do not count. */
        boolean inAgent;
        private Stripe stripe;
        private final Call bottom = new Call(this, null);
        private Call top = bottom;
        private long lost;
        private long clockOffsetNs;
        private long threadNumber;

        /** The kernel is asked only once a thread has a slow call, and under no lock. */
        private void keepSlow(Stripe.Path path, long startNs, long totalNs) {
            if (threadNumber == 0) {
                threadNumber = Kernel.threadNumber();
            }
            stripe.keepSlow(path, startNs - clockOffsetNs, totalNs, threadNumber, Thread.currentThread().getName());
        }
    }

    /** A call in progress. The objects are used again, so that timing allocates nothing. */
    private static final class Call implements IntConsumer {
        private final Calls calls;
        private final Call caller;
        private Call callee;
        private Stripe.Path path;
        private long startNs;
        private long calleesNs;

        Call(Calls calls, Call caller) {
            this.calls = calls;
            this.caller = caller;
        }

        /** Until inAgent is set it must call nothing that could be timed. */
        @Override
        public void accept(int thrown) {
            long totalNs = System.nanoTime() - startNs;
            Stripe.Path ended = path;
            if (ended == null) {
                return;
            }
            path = null;
            calls.top = caller;
            caller.calleesNs += totalNs;
            calls.inAgent = true;
            try {
                calls.stripe.leave(ended, Math.max(0, totalNs), Math.max(0, totalNs - calleesNs), thrown);
                if (ended.slowest.wants(totalNs)) {
                    calls.keepSlow(ended, startNs, totalNs);
                }
            } catch (VirtualMachineError exhausted) {
                // Out of stack or heap: the call stays counted, without a time.
            } finally {
                calls.inAgent = false;
            }
        }
    }

    private final Counters counters;
    private final Stripe[] stripes;
    private final long clockOffsetNs = Kernel.clockOffsetNs();
    private int nextStripe;
    private volatile ThreadLocal<Calls> threads = new ThreadLocal<>();

    Recorder(Counters counters) {
        this.counters = counters;
        stripes = new Stripe[Math.min(MAX_STRIPES, 2 * Runtime.getRuntime().availableProcessors())];
        Map<Integer, Slowest> slowest = new ConcurrentHashMap<>();
        for (int i = 0; i < stripes.length; i++) {
            stripes[i] = new Stripe(counters, slowest);
        }
    }

    /** The classes that slow calls need are loaded first, and not within a timed caller's time. */
    void start() {
        Kernel.threadNumber();
        new Slowest(counters, Counters.NONE).wants(0);
        for (Stripe stripe : stripes) {
            stripe.setOpen(true);
        }
    }

    void stop() {
        for (Stripe stripe : stripes) {
            stripe.setOpen(false);
        }
        // Without its key each thread's entry can be dropped, and with those the engine's classes.
        threads = null;
    }

    /** Null once stopped. */
    Calls ownCalls() {
        ThreadLocal<Calls> local = threads;
        if (local == null) {
            return null;
        }
        Calls calls = local.get();
        if (calls == null) {
            calls = new Calls();
            local.set(calls);
        }
        return calls;
    }

    @Override
    public IntConsumer apply(int method) {
        Calls calls = ownCalls();
        if (calls == null || calls.inAgent) {
            return null;
        }
        calls.inAgent = true;
        try {
            return enter(calls, method);
        } catch (VirtualMachineError exhausted) {
            calls.lost++;
            return null;
        } finally {
            calls.inAgent = false;
        }
    }

    private Call enter(Calls calls, int method) {
        if (calls.stripe == null) {
            calls.stripe = chooseStripe();
            calls.clockOffsetNs = clockOffsetNs;
        }
        if (calls.lost != 0) {
            counters.addLost(calls.lost);
            calls.lost = 0;
        }
        Call caller = calls.top;
        if (caller.callee == null) {
            caller.callee = new Call(calls, caller);
        }
        Call call = caller.callee;
        call.path = calls.stripe.enter(caller.path, method);
        if (call.path == null) {
            return null;
        }
        call.calleesNs = 0;
        call.startNs = System.nanoTime();
        calls.top = call;
        return call;
    }

    private synchronized Stripe chooseStripe() {
        nextStripe = (nextStripe + 1) % stripes.length;
        return stripes[nextStripe];
    }
}
