import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/** Calls libc through the foreign function API, and has libc's bsearch call back. */
public class Foreign {
    static final Linker LINKER = Linker.nativeLinker();
    static final ValueLayout LONG = ValueLayout.JAVA_LONG;
    static final MethodHandle LABS = function("labs", FunctionDescriptor.of(LONG, LONG));
    static final MethodHandle BSEARCH = function("bsearch", FunctionDescriptor.of(LONG, LONG, LONG, LONG, LONG, LONG));
    static final MethodHandle STRTOL = function("strtol", FunctionDescriptor.of(LONG, LONG, LONG, LONG),
                                                Linker.Option.captureCallState("errno"));
    static final MemorySegment ERRNO = Arena.global().allocate(Linker.Option.captureStateLayout());
    static final MemorySegment EMPTY = Arena.global().allocate(8);
    static long comparator;
    static long sink;

    static MethodHandle function(String name, FunctionDescriptor type, Linker.Option... options) {
        return LINKER.downcallHandle(LINKER.defaultLookup().find(name).get(), type, options);
    }

    static int litter(int depth) {
        return depth > 0 ? litter(depth - 1) + 1 : (int) Runtime.getRuntime().maxMemory();
    }

    static int compare(long key, long element) {
        return Long.compare(key, element);
    }

    static void down() throws Throwable {
        sink += (long) LABS.invokeExact(sink);
    }

    static void downForErrno() throws Throwable {
        sink += (long) STRTOL.invokeExact(ERRNO, EMPTY.address(), 0L, 10L);
    }

    static void downAndUp() throws Throwable {
        sink += (long) BSEARCH.invokeExact(9L, 8L, 2L, 1L, comparator);
    }

    static void foreignRound() throws Throwable {
        sink += litter(9);
        down();
        sink += litter(8);
        downForErrno();
        sink += litter(20);
        downAndUp();
    }

    public static void main(String[] arguments) throws Throwable {
        MethodType type = MethodType.methodType(int.class, long.class, long.class);
        comparator = LINKER.upcallStub(MethodHandles.lookup().findStatic(Foreign.class, "compare", type),
                                       FunctionDescriptor.of(ValueLayout.JAVA_INT, LONG, LONG), Arena.global()).address();
        for (long i = 0; ; i++) {
            if (i == 12_000) System.out.println("warm");
            foreignRound();
        }
    }
}
