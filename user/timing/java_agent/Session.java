package hearth.engine;

import java.io.BufferedReader;
import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.instrument.Instrumentation;
import java.lang.instrument.UnmodifiableClassException;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;

/**
 * One run of "hearth time" in this JVM. It lasts as long as hearth holds a lock on the request, which the kernel
 * drops however hearth ends. The mailbox is described in mailbox.h.
 */
public final class Session implements Runnable {
    private static final int POLL_MS = 50;

    private final File mailbox;
    private final Instrumentation instrumentation;
    private final FileInputStream request;
    private final List<Pattern> patterns = new ArrayList<>();
    private final Counters counters;
    private final Recorder recorder;
    private final Transformer transformer;
    private Probe probe;

    private Session(File mailbox, Instrumentation instrumentation) throws IOException {
        this.mailbox = mailbox;
        this.instrumentation = instrumentation;
        request = new FileInputStream(new File(mailbox, "request"));
        BufferedReader lines = new BufferedReader(new InputStreamReader(request, StandardCharsets.UTF_8));
        for (String line = lines.readLine(); line != null; line = lines.readLine()) {
            int space = line.indexOf(' ');
            patterns.add(new Pattern(Integer.parseInt(line.substring(0, space)), line.substring(space + 1)));
        }
        counters = new Counters(mailbox);
        recorder = new Recorder(counters);
        transformer = new Transformer(patterns, counters, recorder);
    }

    public static void start(File mailbox, Instrumentation instrumentation) throws IOException {
        Session session = new Session(mailbox, instrumentation);
        try {
            session.begin();
        } catch (ReflectiveOperationException | IOException | RuntimeException | Error failure) {
            boolean isOwn = failure instanceof IllegalStateException;
            session.counters.write(Counters.FAILURE, 0, isOwn ? failure.getMessage() : failure.toString());
            session.end(Counters.STATE_FAILED);
        }
    }

    private void begin() throws ReflectiveOperationException, IOException {
        Probe candidate = new Probe(instrumentation);
        if (!candidate.install(recorder)) {
            throw new IllegalStateException("another 'hearth time' is at work in it");
        }
        probe = candidate;
        Recorder.Calls calls = recorder.ownCalls();
        calls.inAgent = true;
        try {
            warmUp();
            instrumentation.addTransformer(transformer, true);
            retransform(findNamedClasses());
            matchClassesToCome();
            startWatcher();
            recorder.start();
            counters.setState(Counters.STATE_RUNNING);
        } finally {
            calls.inAgent = false;
        }
    }

    /** A class that the transformer is the first to load would pass it by. */
    private static void warmUp() throws IOException {
        Transformer.rehearse(ClassFiles.read(Session.class.getClassLoader(), "hearth/engine/Counters"));
    }

    private List<Class<?>> findNamedClasses() {
        List<Class<?>> named = new ArrayList<>();
        for (Class<?> type : instrumentation.getAllLoadedClasses()) {
            if (instrumentation.isModifiableClass(type) && type.getClassLoader() != getClass().getClassLoader()
                    && !isLambda(type) && mayBeNamed(type)) {
                named.add(type);
            }
        }
        return named;
    }

    /** JDK 8 calls their classes modifiable, and fails or crashes when they are retransformed. */
    private static boolean isLambda(Class<?> type) {
        return type.getName().indexOf('/') >= 0;
    }

    /** Retransforming throws compiled code away, so under a wildcard a look at the class file comes first. */
    private boolean mayBeNamed(Class<?> type) {
        List<Pattern> matching = transformer.consider(internalName(type));
        for (Pattern pattern : matching) {
            if (internalName(type).equals(pattern.onlyClass())) {
                return true;
            }
        }
        if (matching.isEmpty()) {
            return false;
        }
        byte[] bytes = readQuietly(type.getClassLoader(), internalName(type));
        return bytes == null || transformer.names(bytes, matching);
    }

    /** Tells a name whose class is yet to be loaded from one that is wrong. */
    private void matchClassesToCome() {
        Set<ClassLoader> loaders = Collections.newSetFromMap(new IdentityHashMap<ClassLoader, Boolean>());
        loaders.add(ClassLoader.getSystemClassLoader());
        for (Class<?> type : instrumentation.getAllLoadedClasses()) {
            loaders.add(type.getClassLoader());
        }
        for (Pattern pattern : patterns) {
            if (!pattern.matchedClass && pattern.onlyClass() != null) {
                lookAhead(loaders, pattern);
            }
        }
    }

    private void lookAhead(Set<ClassLoader> loaders, Pattern pattern) {
        StringBuilder name = new StringBuilder(pattern.onlyClass());
        // Any of the last dots may stand for the $ of a nested class.
        for (int slash = name.length(); slash >= 0; slash = name.lastIndexOf("/")) {
            if (slash < name.length()) {
                name.setCharAt(slash, '$');
            }
            for (ClassLoader loader : loaders) {
                byte[] bytes = readQuietly(loader, name.toString());
                if (bytes != null && transformer.names(bytes, Collections.singletonList(pattern))) {
                    return;
                }
            }
        }
    }

    private static byte[] readQuietly(ClassLoader loader, String internalName) {
        try {
            return ClassFiles.read(loader, internalName);
        } catch (IOException | RuntimeException | LinkageError stoppedLoader) {
            return null;
        }
    }

    private static String internalName(Class<?> type) {
        return type.getName().replace('.', '/');
    }

    /** All at once, which pauses the JVM once. That fails as a whole, and then each class gets its own try. */
    private void retransform(List<Class<?>> types) {
        try {
            if (!types.isEmpty()) {
                instrumentation.retransformClasses(types.toArray(new Class<?>[0]));
            }
        } catch (UnmodifiableClassException | RuntimeException | LinkageError | InternalError failure) {
            if (types.size() == 1) {
                transformer.cannotTime(types.get(0).getName(), failure.toString());
                return;
            }
            for (Class<?> type : types) {
                retransform(Collections.<Class<?>>singletonList(type));
            }
        }
    }

    private void startWatcher() {
        ThreadGroup group = Thread.currentThread().getThreadGroup();
        while (group.getParent() != null) {
            group = group.getParent();
        }
        Thread watcher = new Thread(group, this, "hearth time");
        watcher.setDaemon(true);
        watcher.start();
    }

    /** It polls, since a thread blocked in native code would hold up the JVM's exit by 300 ms. */
    @Override
    public void run() {
        recorder.ownCalls().inAgent = true;
        while (hearthIsWaiting()) {
            try {
                Thread.sleep(POLL_MS);
            } catch (InterruptedException notForUs) {
                // Only hearth ends the session.
            }
        }
        try {
            end(Counters.STATE_RESTORED);
        } catch (IOException failure) {
            System.err.println("hearth: " + failure);
        }
        if (new File(mailbox, "request").exists()) {
            cleanUpAfterKilledHearth();
        }
    }

    private boolean hearthIsWaiting() {
        try {
            return request.getChannel().tryLock(0, Long.MAX_VALUE, true) == null;
        } catch (IOException closed) {
            return false;
        }
    }

    private void end(int state) throws IOException {
        recorder.stop();
        instrumentation.removeTransformer(transformer);
        List<Class<?>> changed = new ArrayList<>();
        for (Class<?> type : instrumentation.getAllLoadedClasses()) {
            if (transformer.changed(internalName(type))) {
                changed.add(type);
            }
        }
        retransform(changed);
        try {
            if (probe != null) {
                probe.install(null);
            }
        } catch (ReflectiveOperationException failure) {
            counters.write(Counters.NOTICE, 0, "cannot remove the recorder: " + failure);
        }
        counters.close(state);
        request.close();
        ((URLClassLoader) getClass().getClassLoader()).close();
    }

    /** A JVM that inherits JAVA_TOOL_OPTIONS would not start without the launcher, so then that stays. */
    private void cleanUpAfterKilledHearth() {
        String inherited = System.getenv("JAVA_TOOL_OPTIONS");
        boolean keepLauncher = inherited != null && inherited.contains(mailbox.getName());
        File[] files = mailbox.listFiles();
        for (int i = 0; files != null && i < files.length; i++) {
            if (!keepLauncher || !files[i].getName().equals("launcher.jar")) {
                files[i].delete();
            }
        }
        mailbox.delete();
    }
}
