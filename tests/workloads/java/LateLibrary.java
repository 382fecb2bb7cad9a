import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.Random;
import java.util.zip.Deflater;

/** Loads a JNI library at the first line of its input, and spends its time there from the second. */
public class LateLibrary {
    public static void main(String[] arguments) throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        byte[] plain = new byte[1 << 16];
        byte[] packed = new byte[1 << 17];
        new Random(1).nextBytes(plain);
        System.out.println("started");
        input.readLine();
        Deflater deflater = new Deflater();
        System.out.println("loaded");
        input.readLine();
        while (true) {
            deflater.reset();
            deflater.setInput(plain);
            deflater.finish();
            deflater.deflate(packed);
        }
    }
}
