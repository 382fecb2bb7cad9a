/** Spins for a second, then exits with status 3. With -Dwait=true it first waits for input. */
public class Brief {
    static volatile long sum;

    static void spin() {
        for (long end = System.nanoTime() + 1_000_000_000L; System.nanoTime() < end; ) {
            for (int i = 0; i < 10_000; i++) {
                sum += i;
            }
        }
    }

    public static void main(String[] arguments) throws java.io.IOException {
        if (Boolean.getBoolean("wait")) {
            System.out.println("ready");
            System.in.read();
        }
        spin();
        System.exit(3);
    }
}
