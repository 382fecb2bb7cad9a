import java.time.Instant;
import java.util.ArrayList;
import java.util.List;

/** Calls for five collections, and prints when each call began and ended, in Unix nanoseconds. */
public class Collects {
    static long unixNanos() {
        Instant now = Instant.now();
        return now.getEpochSecond() * 1_000_000_000L + now.getNano();
    }

    public static void main(String[] arguments) throws InterruptedException {
        List<List<Long>> calls = new ArrayList<>();
        for (int i = 0; i < 5; i++) {
            Thread.sleep(50);
            long from = unixNanos();
            System.gc();
            calls.add(List.of(from, unixNanos()));
        }
        System.out.println("{\"calls\": " + calls + "}");
    }
}
