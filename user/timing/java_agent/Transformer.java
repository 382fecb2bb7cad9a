package hearth.engine;

import java.lang.instrument.ClassFileTransformer;
import java.security.ProtectionDomain;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AnnotationNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.MethodNode;

/** Chooses the methods to time as their classes are loaded or retransformed, and tells hearth what it found. */
final class Transformer implements ClassFileTransformer {
    /** The recorder calls these before it can tell its own calls from the application's. */
    private static final String[] RECORDER_NEEDS = {
        "java/lang/Object.", "java/lang/Thread.", "java/lang/ThreadLocal", "java/lang/VirtualThread",
        "java/lang/ref/", "jdk/internal/vm/", Probe.INTERNAL_NAME,
    };

    private final List<Pattern> patterns;
    /** Its lock guards the two collections too: a class may load under it, so a second could deadlock. */
    private final Counters counters;
    private final Recorder recorder;
    private final Map<String, Integer> methodNumbers = new HashMap<>();
    private final Set<String> changedClasses = new HashSet<>();

    Transformer(List<Pattern> patterns, Counters counters, Recorder recorder) {
        this.patterns = patterns;
        this.counters = counters;
        this.recorder = recorder;
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> redefined, ProtectionDomain domain,
            byte[] bytes) {
        Recorder.Calls calls = recorder.ownCalls();
        if (name == null || calls == null || loader == Transformer.class.getClassLoader()) {
            return null;
        }
        boolean wasInAgent = calls.inAgent;
        calls.inAgent = true;
        try {
            List<Pattern> matching = consider(name);
            return matching.isEmpty() ? null : instrument(name, bytes, matching);
        } catch (RuntimeException | LinkageError failure) {
            cannotTime(name, failure.toString());
            return null;
        } finally {
            calls.inAgent = wasInAgent;
        }
    }

    /** Rewrites a class file and throws the result away, which loads all that rewriting needs. */
    static void rehearse(byte[] bytes) {
        ClassReader reader = ClassFiles.parse(bytes);
        ClassNode type = new ClassNode();
        reader.accept(type, ClassReader.EXPAND_FRAMES);
        for (MethodNode method : type.methods) {
            MethodRewriter.rewrite(method, Counters.NONE, true);
        }
        type.accept(new ClassWriter(reader, 0));
    }

    boolean changed(String internalName) {
        synchronized (counters) {
            return changedClasses.contains(internalName);
        }
    }

    void cannotTime(String name, String reason) {
        counters.write(Counters.NOTICE, 0, "cannot time " + name.replace('/', '.') + ": " + reason);
    }

    /** The patterns that match a class. While one has matched none, hearth gets names to suggest. */
    List<Pattern> consider(String internalName) {
        List<Pattern> matching = new ArrayList<>();
        boolean searching = false;
        for (Pattern pattern : patterns) {
            if (pattern.matchesClass(internalName)) {
                pattern.matchedClass = true;
                matching.add(pattern);
            }
            searching |= !pattern.matchedClass;
        }
        if (searching) {
            counters.writeCandidate(internalName.replace('/', '.') + ".");
        }
        return matching;
    }

    /** Whether any of the patterns names a method of this class file. If not, its methods are candidates. */
    boolean names(byte[] bytes, List<Pattern> matching) {
        ClassNode type = new ClassNode();
        ClassFiles.parse(bytes).accept(type, ClassReader.SKIP_CODE);
        return !select(type, matching).isEmpty();
    }

    private List<MethodNode> select(ClassNode type, List<Pattern> matching) {
        List<MethodNode> selected = new ArrayList<>();
        for (MethodNode method : type.methods) {
            // A bridge only passes the call on, and would count it twice.
            if ((method.access & Opcodes.ACC_BRIDGE) == 0 && isNamed(type, method, matching)) {
                selected.add(method);
            }
        }
        return selected;
    }

    private boolean isNamed(ClassNode type, MethodNode method, List<Pattern> matching) {
        boolean named = false;
        for (Pattern pattern : matching) {
            if (pattern.matchesMethod(method.name)) {
                named = true;
                if (!pattern.matchedMethod) {
                    pattern.matchedMethod = true;
                    counters.write(Counters.MATCHED, pattern.number, "");
                }
            } else if (!pattern.matchedMethod) {
                counters.writeCandidate(type.name.replace('/', '.') + "." + method.name);
            }
        }
        return named;
    }

    private byte[] instrument(String name, byte[] bytes, List<Pattern> matching) {
        ClassReader reader = ClassFiles.parse(bytes);
        ClassNode type = new ClassNode();
        reader.accept(type, ClassReader.EXPAND_FRAMES);
        int version = ClassFiles.majorVersion(bytes);
        boolean changed = false;
        for (MethodNode method : select(type, matching)) {
            int number;
            synchronized (counters) {
                number = numberOf(name, method);
            }
            if (number != Counters.NONE) {
                MethodRewriter.rewrite(method, number, version >= Opcodes.V1_6);
                changed = true;
            }
        }
        if (!changed) {
            return null;
        }
        // Starting from the reader keeps the constant pool, which attributes unknown to ASM refer to.
        ClassWriter writer = new ClassWriter(reader, 0);
        type.accept(writer);
        byte[] result = ClassFiles.setMajorVersion(writer.toByteArray(), version);
        synchronized (counters) {
            changedClasses.add(name);
        }
        return result;
    }

    /** The offset of the method's record, or NONE for a method that cannot be timed. */
    private int numberOf(String owner, MethodNode method) {
        String name = owner + "." + method.name;
        String shown = name.replace('/', '.') + "(" + parameters(method) + ")";
        Integer number = methodNumbers.get(shown);
        if (number == null) {
            String obstacle = obstacle(name, method);
            if (obstacle != null) {
                cannotTime(name, obstacle);
            }
            number = obstacle == null ? counters.write(Counters.METHOD, 0, shown) : Counters.NONE;
            methodNumbers.put(shown, number);
        }
        return number;
    }

    private static String parameters(MethodNode method) {
        StringBuilder list = new StringBuilder();
        for (Type type : Type.getArgumentTypes(method.desc)) {
            list.append(list.length() == 0 ? "" : ", ").append(type.getClassName());
        }
        return list.toString();
    }

    private static String obstacle(String name, MethodNode method) {
        if ((method.access & Opcodes.ACC_NATIVE) != 0) {
            return "it is native; name its C function or its caller";
        }
        if ((method.access & Opcodes.ACC_ABSTRACT) != 0) {
            return "it is abstract; name a class that implements it";
        }
        for (String prefix : RECORDER_NEEDS) {
            if (name.startsWith(prefix) && !name.equals("java/lang/Thread.sleep")) {
                return "the timing itself depends on it";
            }
        }
        if (method.visibleAnnotations != null) {
            for (AnnotationNode annotation : method.visibleAnnotations) {
                if (annotation.desc.endsWith("IntrinsicCandidate;")) {
                    return "the JIT replaces it with code of its own, which would not be counted";
                }
            }
        }
        return null;
    }
}
