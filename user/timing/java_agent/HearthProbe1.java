package java.lang;

import java.util.function.IntConsumer;
import java.util.function.IntFunction;

/**
 * What instrumented methods call. It lives in java.lang because that package alone is visible from every class
 * loader and module, OSGi's included. It can never be unloaded or replaced, so a change here needs a new number
 * in its name.
 */
public final class HearthProbe1 {
    private static volatile IntFunction<IntConsumer> recorder;

    private HearthProbe1() {
    }

    /** Sets the recorder, or with null clears it. False when another is at work. */
    public static synchronized boolean install(IntFunction<IntConsumer> next) {
        if (next != null && recorder != null) {
            return false;
        }
        recorder = next;
        return true;
    }

    /** Returns what to pass to exit. */
    public static Object enter(int method) {
        IntFunction<IntConsumer> current = recorder;
        return current == null ? null : current.apply(method);
    }

    public static void exit(Object call, int thrown) {
        if (call != null) {
            ((IntConsumer) call).accept(thrown);
        }
    }
}
