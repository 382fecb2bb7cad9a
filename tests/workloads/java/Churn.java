import java.lang.reflect.Constructor;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.function.LongUnaryOperator;

/**
 * Loads, heats and unloads one class after another, alike but for the number in their names, so that code and
 * methods keep taking each other's addresses. Class N runs only below the method lane(N mod 3).
 */
public class Churn {
    static long sink;

    static class Loader extends ClassLoader {
        LongUnaryOperator make(String template, int number) throws Exception {
            String name = String.format("Guest%05d", number);
            byte[] bytes = template.replace("Guest00000", name).getBytes(StandardCharsets.ISO_8859_1);
            Constructor<?> constructor = defineClass(name, bytes, 0, bytes.length).getDeclaredConstructor();
            constructor.setAccessible(true);
            return (LongUnaryOperator) constructor.newInstance();
        }
    }

    public static void main(String[] arguments) throws Exception {
        byte[] bytes = Files.readAllBytes(Paths.get(System.getProperty("java.class.path"), "Guest00000.class"));
        String template = new String(bytes, StandardCharsets.ISO_8859_1);
        System.out.println("warm");
        for (int number = 1; ; number++) {
            run(new Loader(), template, number);
            if (number % 2 == 0) System.gc();
        }
    }

    static void run(Loader loader, String template, int number) throws Exception {
        LongUnaryOperator guest = loader.make(template, number);
        if (number % 3 == 0) lane0(guest);
        else if (number % 3 == 1) lane1(guest);
        else lane2(guest);
    }

    static void lane0(LongUnaryOperator guest) {
        heat(guest);
    }

    static void lane1(LongUnaryOperator guest) {
        heat(guest);
    }

    static void lane2(LongUnaryOperator guest) {
        heat(guest);
    }

    static void heat(LongUnaryOperator guest) {
        long end = System.nanoTime() + 60_000_000;
        while (System.nanoTime() < end) sink = guest.applyAsLong(sink);
    }
}

class Guest00000 implements LongUnaryOperator {
    static long inner(long x) {
        for (long i = 0; i < 500; i++) x = x * x + i;
        return x;
    }

    @Override
    public long applyAsLong(long x) {
        return inner(x);
    }
}
