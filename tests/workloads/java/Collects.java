import java.io.IOException;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;

/** On a line of input, calls for five collections, and prints their times in Unix nanoseconds. */
public class Collects {
    static long unixNanos() {
        Instant now = Instant.now();
        return now.getEpochSecond() * 1_000_000_000L + now.getNano();
    }

    public static void main(String[] arguments) throws IOException {
        System.out.println("ready");
        System.in.read();
        List<List<Long>> calls = new ArrayList<>();
        for (int i = 0; i < 5; i++) {
            long from = unixNanos();
            System.gc();
            calls.add(List.of(from, unixNanos()));
        }
        System.out.println("{\"calls\": " + calls + "}");
        System.in.readAllBytes();
    }
}
