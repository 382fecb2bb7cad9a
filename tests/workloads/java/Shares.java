import java.io.IOException;

/**
 * Spends 60%, 30% and 10% of its time in three methods that are small enough to be inlined, below a recursion
 * as deep as the argument says. Prints "warm" once the JIT has had every chance, and runs until it is killed.
 * Each step waits for 15 multiplications, so the loops are equally fast however they are laid out. With
 * three, a cycle that one loop loses moves the shares by three points.
 * With a second argument it goes on warming up until there is input.
 */
public class Shares {
    static long sink;

    static long sixty(long x, long n) {
        for (long i = 0; i < n; i++) x = x * x * x * x * x * x * x * x * x * x * x * x * x * x * x * x + i;
        return x;
    }

    static long thirty(long x, long n) {
        for (long i = 0; i < n; i++) x = x * x * x * x * x * x * x * x * x * x * x * x * x * x * x * x + i;
        return x;
    }

    static long ten(long x, long n) {
        for (long i = 0; i < n; i++) x = x * x * x * x * x * x * x * x * x * x * x * x * x * x * x * x + i;
        return x;
    }

    static long rest(long x, long unit) {
        return ten(thirty(x, 3 * unit), unit);
    }

    static long round(long x, long unit) {
        return rest(sixty(x, 6 * unit), unit);
    }

    static void descend(int depth, long unit) {
        if (depth > 0) {
            descend(depth - 1, unit);
            return;
        }
        for (int i = 0; i < 200; i++) sink = round(sink, unit);
    }

    public static void main(String[] arguments) throws IOException {
        int depth = Integer.parseInt(arguments[0]);
        for (int i = 0; i < 300; i++) descend(0, 3);
        while (arguments.length > 1 && System.in.available() == 0) descend(0, 3);
        System.out.println("warm");
        // Rounds of one length can fall into step with the timer, which then keeps meeting the same method.
        for (long step = 0; ; step++) descend(depth, 200 + step * 37 % 201);
    }
}
