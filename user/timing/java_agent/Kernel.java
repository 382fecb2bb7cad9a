package hearth.engine;

import java.io.BufferedReader;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.StringTokenizer;

/** What the kernel knows this JVM's threads and time by. Each answer is 0 if /proc does not give it. */
final class Kernel {
    /** In place of the number of a thread that the kernel does not know of. */
    static final long VIRTUAL_THREAD = -1;

    private static final long NS_PER_S = 1_000_000_000;

    private Kernel() {
    }

    /** The current thread's number in the JVM's own PID namespace. */
    static long threadNumber() {
        if (Thread.currentThread().getClass().getName().equals("java.lang.VirtualThread")) {
            return VIRTUAL_THREAD;
        }
        long[] numbers = numbersAfter("/proc/thread-self/status", "NSpid:");
        return numbers.length == 0 ? 0 : numbers[numbers.length - 1];
    }

    /** The inode's number. */
    static long pidNamespace() {
        try {
            String link = Files.readSymbolicLink(Paths.get("/proc/self/ns/pid")).toString();
            return Long.parseLong(link.substring("pid:[".length(), link.length() - 1));
        } catch (IOException | RuntimeException unreadable) {
            return 0;
        }
    }

    /** How far a time namespace has put System.nanoTime ahead of the machine's clock. */
    static long clockOffsetNs() {
        long[] numbers = numbersAfter("/proc/self/timens_offsets", "monotonic");
        return numbers.length == 2 ? numbers[0] * NS_PER_S + numbers[1] : 0;
    }

    /** By a stream, since an interrupt of the application's thread would close a channel. */
    private static long[] numbersAfter(String path, String key) {
        try (BufferedReader lines =
                new BufferedReader(new InputStreamReader(new FileInputStream(path), StandardCharsets.ISO_8859_1))) {
            for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                if (line.startsWith(key)) {
                    return parse(new StringTokenizer(line.substring(key.length())));
                }
            }
            return new long[0];
        } catch (IOException | RuntimeException unreadable) {
            return new long[0];
        }
    }

    private static long[] parse(StringTokenizer words) {
        long[] numbers = new long[words.countTokens()];
        for (int i = 0; i < numbers.length; i++) {
            numbers[i] = Long.parseLong(words.nextToken());
        }
        return numbers;
    }
}
