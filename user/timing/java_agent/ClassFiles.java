package hearth.engine;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.Opcodes;

/** Class files as bytes. */
final class ClassFiles {
    private static final int MAJOR_VERSION_OFFSET = 6;

    private ClassFiles() {
    }

    /** The file that the loader would load, or null. A null loader is the bootstrap loader. */
    static byte[] read(ClassLoader loader, String internalName) throws IOException {
        ClassLoader source = loader == null ? ClassLoader.getSystemClassLoader() : loader;
        try (InputStream in = source.getResourceAsStream(internalName + ".class")) {
            if (in == null) {
                return null;
            }
            ByteArrayOutputStream out = new ByteArrayOutputStream();
            byte[] buffer = new byte[8192];
            for (int count = in.read(buffer); count >= 0; count = in.read(buffer)) {
                out.write(buffer, 0, count);
            }
            return out.toByteArray();
        }
    }

    /** ASM refuses versions newer than itself, although their methods' code is laid out as before. */
    static ClassReader parse(byte[] bytes) {
        if (majorVersion(bytes) <= Opcodes.V17) {
            return new ClassReader(bytes);
        }
        return new ClassReader(setMajorVersion(bytes.clone(), Opcodes.V17));
    }

    static int majorVersion(byte[] bytes) {
        return (bytes[MAJOR_VERSION_OFFSET] & 0xff) << 8 | bytes[MAJOR_VERSION_OFFSET + 1] & 0xff;
    }

    static byte[] setMajorVersion(byte[] bytes, int version) {
        bytes[MAJOR_VERSION_OFFSET] = (byte) (version >> 8);
        bytes[MAJOR_VERSION_OFFSET + 1] = (byte) version;
        return bytes;
    }
}
