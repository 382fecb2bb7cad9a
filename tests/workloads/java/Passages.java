import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.zip.CRC32;

/**
 * Spends its time between frames rather than in them: in calls of tiny methods, adapters, stubs, exceptions and
 * the JVM. The test keeps methods named slow* interpreted and all of them from being inlined. Each method has
 * one caller, so a frame that is skipped or invented shows.
 */
public class Passages {
    interface Shape {
        int side(int x);
    }

    static final Shape[] SHAPES = {x -> x + 1, x -> x + 2, x -> x + 3, x -> x + 4};
    static final RuntimeException FAILURE = new RuntimeException();
    static final byte[] BYTES = new byte[600];
    static final CRC32 CRC = new CRC32();
    static MethodHandle handle;
    static RandomAccessFile file;
    static Object kept;
    static int sink;

    static int fastLeaf(int x) {
        return x + 1;
    }

    static int slowInner(int x) {
        int a = x, b = a, c = b, d = c;
        return fastLeaf(d);
    }

    static int fastWide(int a, int b, int c, int d, int e, int f, int g, long h) {
        return slowInner(a + g);
    }

    static int slowWide(int a, int b, int c, int d, int e, int f, int g, long h) {
        return fastWide(a, b, c, d, e, f, g, h);
    }

    static int fastMiddle(int x) {
        return slowWide(x, x, x, x, x, x, x, x);
    }

    static void fastCalls(int x) {
        sink += fastMiddle(x);
    }

    static void fastDispatch(int x) {
        sink += SHAPES[x & 3].side(x);
    }

    static void fastCopy(int x) {
        System.arraycopy(BYTES, x & 7, BYTES, 300, 200 + (x & 63));
        CRC.update(BYTES, 0, 64);
    }

    static void fastAllocate(int x) {
        kept = new int[2][x & 3];
    }

    static void fastClock() {
        sink += System.nanoTime() + Runtime.getRuntime().maxMemory();
    }

    /** The JDK's JNI library reads the descriptor through a stub. */
    static void fastPosition() throws IOException {
        sink += (int) file.getFilePointer();
    }

    static void slowThrow() {
        throw FAILURE;
    }

    static void fastPass() {
        slowThrow();
    }

    static void fastCatch() {
        try {
            fastPass();
        } catch (RuntimeException expected) {
            sink++;
        }
    }

    static int slowTarget(int x) {
        return x;
    }

    static void fastHandle(int x) throws Throwable {
        sink += (int) handle.invokeExact(x);
    }

    static void fastRound(int x) throws Throwable {
        fastCalls(x);
        fastDispatch(x);
        fastCopy(x);
        fastHandle(x);
        if (x % 8 == 0) fastAllocate(x);
        if (x % 8 == 1) fastClock();
        if (x % 4 == 3) fastPosition();
        if (x % 64 == 2) fastCatch();
    }

    static void slowLoop() throws Throwable {
        for (int i = 0; i < 50_000; i++) fastRound(i);
    }

    public static void main(String[] arguments) throws Throwable {
        MethodType type = MethodType.methodType(int.class, int.class);
        handle = MethodHandles.lookup().findStatic(Passages.class, "slowTarget", type);
        file = new RandomAccessFile("/dev/null", "r");
        slowLoop();
        System.out.println("warm");
        while (true) slowLoop();
    }
}
