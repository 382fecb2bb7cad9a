package hearth.launcher1;

import java.io.File;
import java.lang.instrument.Instrumentation;
import java.net.URL;
import java.net.URLClassLoader;

/**
 * The only class that joins the application's class path. It starts the engine in a class loader of its own,
 * so that the engine's ASM and the application's never meet. A JVM keeps the first launcher that it was given,
 * so a change here needs a new number in the package's name.
 */
public final class Launcher {
    private Launcher() {
    }

    public static void premain(String mailbox, Instrumentation instrumentation) {
        launch(new File(mailbox), instrumentation);
    }

    public static void agentmain(String mailbox, Instrumentation instrumentation) {
        launch(new File(mailbox), instrumentation);
    }

    private static void launch(File mailbox, Instrumentation instrumentation) {
        try {
            // A JVM that inherits JAVA_TOOL_OPTIONS may start long after the timing has ended.
            if (!new File(mailbox, "request").canRead() || !mailbox.canWrite()) {
                return;
            }
            URL[] path = {new File(mailbox, "engine.jar").toURI().toURL()};
            Class.forName("hearth.engine.Session", true, new URLClassLoader(path, null))
                    .getMethod("start", File.class, Instrumentation.class)
                    .invoke(null, mailbox, instrumentation);
        } catch (Exception | LinkageError failure) {
            // An exception that left premain would abort the JVM.
            Throwable cause = failure.getCause() == null ? failure : failure.getCause();
            System.err.println("hearth: cannot time methods in this JVM: " + cause);
        }
    }
}
