import java.io.IOException;

/** Spins until it is given input, then exits with status 3. */
public class Busy {
    static volatile long sum;

    static void spin() {
        for (int i = 0; i < 1_000_000; i++) {
            sum += i;
        }
    }

    public static void main(String[] arguments) throws IOException {
        System.out.println("ready");
        while (System.in.available() == 0) {
            spin();
        }
        System.exit(3);
    }
}
