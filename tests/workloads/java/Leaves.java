/**
 * Spends its time in the JVM's routines, which compiled code calls with no record of what it has inlined. Each
 * routine has one chain of callers, and all of them are small enough to be inlined into round.
 */
public class Leaves {
    static final int LENGTH = 512;
    static byte[] bytes = new byte[4 * LENGTH];
    static short[] shorts = new short[2 * LENGTH];
    static int[] ints = new int[2 * LENGTH];
    static long[] longs = new long[2 * LENGTH];
    static int[] tallies = new int[8];
    static long sink;

    static void tally(int x) {
        tallies[x & 7]++;
    }

    static void copyBytes(int x) {
        System.arraycopy(bytes, x & 7, bytes, 2 * LENGTH, LENGTH + (x & 63));
    }

    static void copyShorts(int x) {
        System.arraycopy(shorts, x & 7, shorts, LENGTH, LENGTH / 2 + (x & 63));
        sink += shorts[x & 63];
    }

    static void copyInts(int x) {
        System.arraycopy(ints, x & 7, ints, LENGTH, LENGTH / 4 + (x & 63));
    }

    static void copyLongs(int x) {
        System.arraycopy(longs, x & 7, longs, LENGTH, LENGTH / 8 + (x & 63));
    }

    static long nanos() {
        return System.nanoTime();
    }

    static long millis() {
        return System.currentTimeMillis();
    }

    static void call(int x) {
        sink += x;
    }

    static void first(int x) {
        copyBytes(x);
        tally(x);
    }

    static void second(int x) {
        copyShorts(x);
        sink += nanos();
        call(x);
    }

    static void third(int x) {
        if ((x & 3) == 0) copyInts(x);
    }

    static void fourth(int x) {
        for (int i = 0; i < (x & 3); i++) {
            tally(x + i);
            sink += millis();
        }
    }

    static void round(int x) {
        first(x);
        second(x);
        third(x);
        fourth(x);
        copyLongs(x);
    }

    public static void main(String[] arguments) {
        for (int i = 0; i < 50_000; i++) round(i);
        System.out.println("warm");
        for (int i = 0; ; i++) round(i);
    }
}
