/** Spins in a compiled loop while another thread stops it at one safepoint after another. */
public class Polls {
    static volatile boolean warm;
    static volatile long sink;

    static void spin(long turns) {
        for (long i = 0; i < turns; i++) sink++;
    }

    static void interrupt() {
        while (!warm) Thread.yield();
        System.out.println("warm");
        while (true) Thread.getAllStackTraces();
    }

    public static void main(String[] arguments) {
        new Thread(Polls::interrupt).start();
        for (int i = 0; i < 30_000; i++) spin(10);
        warm = true;
        spin(Long.MAX_VALUE);
    }
}
