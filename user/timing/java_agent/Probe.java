package hearth.engine;

import java.io.IOException;
import java.lang.instrument.Instrumentation;
import java.lang.invoke.MethodHandles;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.security.ProtectionDomain;
import java.util.Collections;
import java.util.Map;
import java.util.Set;
import java.util.function.IntFunction;

/** Puts the probe class into java.lang, and a recorder behind it. */
final class Probe {
    static final String INTERNAL_NAME = "java/lang/HearthProbe1";

    private final Method install;

    Probe(Instrumentation instrumentation) throws ReflectiveOperationException, IOException {
        Class<?> probe;
        try {
            probe = Class.forName(INTERNAL_NAME.replace('/', '.'), true, null);
        } catch (ClassNotFoundException absent) {
            byte[] bytes = ClassFiles.read(Probe.class.getClassLoader(), INTERNAL_NAME);
            boolean hasModules = !System.getProperty("java.specification.version").startsWith("1.");
            probe = hasModules ? defineByLookup(instrumentation, bytes) : defineByUnsafe(bytes);
        }
        install = probe.getMethod("install", IntFunction.class);
    }

    boolean install(Recorder recorder) throws ReflectiveOperationException {
        return (Boolean) install.invoke(null, new Object[] {recorder});
    }

    /** Opens java.lang to the engine's class loader alone. By reflection, since this is built for Java 8. */
    private static Class<?> defineByLookup(Instrumentation instrumentation, byte[] bytes)
            throws ReflectiveOperationException {
        Method getModule = Class.class.getMethod("getModule");
        Object opens = Collections.singletonMap("java.lang", Collections.singleton(getModule.invoke(Probe.class)));
        Instrumentation.class
                .getMethod("redefineModule", getModule.getReturnType(), Set.class, Map.class, Map.class, Set.class,
                        Map.class)
                .invoke(instrumentation, getModule.invoke(Object.class), Collections.emptySet(),
                        Collections.emptyMap(), opens, Collections.emptySet(), Collections.emptyMap());
        Object lookup = MethodHandles.class.getMethod("privateLookupIn", Class.class, MethodHandles.Lookup.class)
                .invoke(null, Object.class, MethodHandles.lookup());
        return (Class<?>) MethodHandles.Lookup.class.getMethod("defineClass", byte[].class).invoke(lookup, bytes);
    }

    private static Class<?> defineByUnsafe(byte[] bytes) throws ReflectiveOperationException {
        Class<?> unsafe = Class.forName("sun.misc.Unsafe");
        Field instance = unsafe.getDeclaredField("theUnsafe");
        instance.setAccessible(true);
        return (Class<?>) unsafe
                .getMethod("defineClass", String.class, byte[].class, int.class, int.class, ClassLoader.class,
                        ProtectionDomain.class)
                .invoke(instance.get(null), INTERNAL_NAME, bytes, 0, bytes.length, null, null);
    }
}
