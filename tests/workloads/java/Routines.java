import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.Base64;
import java.util.zip.Adler32;
import java.util.zip.CRC32;
import javax.crypto.Cipher;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.IvParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/**
 * Goes through the code that HotSpot writes by hand, which moves the stack pointer as it likes. A round does each
 * task once, and before each leaves return addresses of finished calls in the stack that the task will use.
 * The argument names the round. None reads the clock, which starts again at each tick if it is single-stepped.
 */
public class Routines {
    interface Litter {
        int drop(int depth);
    }

    static final Litter[] LITTER = {Routines::litterNear, Routines::litterFar, depth -> litterNear(depth)};
    static final byte[] BYTES = new byte[256];
    static final byte[] OUT = new byte[512];
    static final Object[] OBJECTS = {"a", "b", "c", "d", "e"};
    static final String[] STRINGS = new String[5];
    static final int[] INTS = new int[70];
    static final CRC32 CRC = new CRC32();
    static final Adler32 ADLER = new Adler32();
    static final BigInteger BIG = BigInteger.ONE.shiftLeft(700).subtract(BigInteger.valueOf(12345));
    static final BigInteger MODULUS = BigInteger.ONE.shiftLeft(127).subtract(BigInteger.ONE);
    static final SecretKeySpec KEY = new SecretKeySpec(new byte[16], "AES");
    static String text = "the quick brown fox jumps over the lazy dog";
    static String brief = "lazy fox";
    static String needle = "fox";
    static MessageDigest[] digests;
    static Cipher[] ciphers;
    static MethodHandle sine;
    static Object kept;
    static double angle = 1234.5;
    static double sum;
    static int sink;

    static int litterNear(int depth) {
        if (depth > 0) return LITTER[depth % 3].drop(depth - 1) + 1;
        System.arraycopy(BYTES, 0, OUT, 0, 100 + (sink & 1));
        return (int) Runtime.getRuntime().maxMemory();
    }

    static int litterFar(int depth) {
        return litterNear(depth) + 1;
    }

    static void sine() {
        sum += Math.sin(angle) + Math.cos(angle) + Math.tan(angle) + Math.sin(1 / angle);
    }

    static void power() {
        sum += Math.pow(angle, 1.5) + Math.exp(1 / angle) + Math.pow(-angle, 0.5) + Math.exp(angle * angle);
    }

    static void logarithm() {
        sum += Math.log(angle) + Math.log10(angle) + Math.sqrt(angle) + Math.abs(angle);
    }

    static void remainder() {
        sum += angle % 7.5 + (float) angle % 3.5f + Math.tanh(1 / angle) + Math.cbrt(angle);
        sink += (int) (angle * 1e30) + (long) (float) (angle * 1e30);
    }

    /** Brings compiled code to the interpreter's entry for Math.sin. */
    static void sineByHandle() throws Throwable {
        sum += (double) sine.invokeExact(angle);
    }

    static void copy() {
        System.arraycopy(BYTES, 1, BYTES, 9, 100 + (sink & 1));
        System.arraycopy(OBJECTS, 0, STRINGS, 0, 5);
        kept = INTS;
        System.arraycopy(kept, 0, kept, 3, 40);
        kept = OBJECTS.clone();
        Arrays.fill(INTS, sink);
    }

    static void checksum() {
        CRC.update(sink);
        CRC.update(BYTES, 0, 256);
        ADLER.update(BYTES, 0, 70);
    }

    static void search() {
        sink += text.indexOf(needle) + brief.indexOf(needle) + brief.indexOf("fox") + text.indexOf('z');
        sink += text.compareTo(brief) + (text.equals(kept) ? 1 : 0) + Arrays.hashCode(INTS);
        sink += Arrays.equals(BYTES, OUT) || kept instanceof Comparable || kept instanceof Runnable ? 1 : 0;
    }

    static void encode() {
        kept = new String(text.getBytes(StandardCharsets.UTF_8), StandardCharsets.UTF_8).toCharArray();
        kept = Base64.getDecoder().decode(Base64.getEncoder().encode(Arrays.copyOf(BYTES, 66)));
    }

    static void multiply() {
        kept = BIG.multiply(MODULUS).shiftRight(3);
        kept = BIG.multiply(BIG).shiftLeft(3);
    }

    static void exponentiate() {
        kept = BigInteger.TEN.modPow(BigInteger.TEN, MODULUS);
    }

    static void digest() {
        for (MessageDigest digest : digests) digest.update(BYTES, 0, 128);
    }

    static void encrypt() throws GeneralSecurityException {
        for (Cipher cipher : ciphers) cipher.update(BYTES, 0, 64, OUT);
    }

    static void mathRound() throws Throwable {
        sink += litterFar(9);
        sine();
        sink += litterFar(8);
        power();
        sink += litterFar(1);
        logarithm();
        sink += litterFar(7);
        remainder();
        sink += litterFar(0);
        checksum();
        sink += litterFar(3);
        sineByHandle();
    }

    static void arrayRound() {
        sink += litterFar(9);
        copy();
        sink += litterFar(4);
        search();
        sink += litterFar(8);
        encode();
        sink += litterFar(7);
        multiply();
    }

    static void cryptoRound() throws GeneralSecurityException {
        sink += litterFar(12);
        digest();
        sink += litterFar(11);
        encrypt();
        sink += litterFar(10);
        exponentiate();
    }

    static Cipher cipher(String mode) throws GeneralSecurityException {
        Cipher cipher = Cipher.getInstance("AES/" + mode + "/NoPadding");
        byte[] start = new byte[16];
        if (mode.equals("ECB")) cipher.init(Cipher.ENCRYPT_MODE, KEY);
        else if (mode.equals("GCM")) cipher.init(Cipher.ENCRYPT_MODE, KEY, new GCMParameterSpec(128, start));
        else cipher.init(Cipher.ENCRYPT_MODE, KEY, new IvParameterSpec(start));
        return cipher;
    }

    public static void main(String[] arguments) throws Throwable {
        sine = MethodHandles.lookup().findStatic(Math.class, "sin", MethodType.methodType(double.class, double.class));
        boolean math = arguments[0].equals("math"), array = arguments[0].equals("array");
        if (!math && !array) {
            digests = new MessageDigest[] {MessageDigest.getInstance("MD5"), MessageDigest.getInstance("SHA-1"),
                MessageDigest.getInstance("SHA-256"), MessageDigest.getInstance("SHA-512")};
            ciphers = new Cipher[] {cipher("ECB"), cipher("CBC"), cipher("CTR"), cipher("GCM")};
        }
        for (long i = 0; ; i++) {
            if (i == 12_000) System.out.println("warm");
            if (math) mathRound();
            else if (array) arrayRound();
            else cryptoRound();
        }
    }
}
