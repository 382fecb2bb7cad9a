package hearth.engine;

/**
 * One -m argument: CLASS.METHOD, with * and ? in either. It uses no regular expression because it runs while
 * classes load, when loading others is not safe.
 */
final class Pattern {
    final int number;
    volatile boolean matchedClass;
    volatile boolean matchedMethod;

    private final String classes;
    private final String methods;

    Pattern(int number, String text) {
        this.number = number;
        int dot = text.lastIndexOf('.');
        classes = text.substring(0, Math.max(dot, 0)).replace('.', '/');
        methods = text.substring(dot + 1);
    }

    /** The internal name of the one class that it names, or null when it has wildcards. */
    String onlyClass() {
        return classes.indexOf('*') < 0 && classes.indexOf('?') < 0 ? classes : null;
    }

    /** "a.b.*" stands for the methods of the class a.b, and for all those in the package a.b. */
    boolean matchesClass(String internalName) {
        return matches(classes, internalName) || methods.equals("*") && matches(classes + "/*", internalName);
    }

    /** Constructors are timed only when they are named. */
    boolean matchesMethod(String name) {
        return name.startsWith("<") ? name.equals("<init>") && methods.equals(name) : matches(methods, name);
    }

    private static boolean matches(String glob, String text) {
        int g = 0;
        int t = 0;
        int lastStar = -1;
        int resume = 0;
        while (t < text.length()) {
            if (g < glob.length() && glob.charAt(g) == '*') {
                lastStar = g++;
                resume = t;
            } else if (g < glob.length() && accepts(glob.charAt(g), text.charAt(t))) {
                g++;
                t++;
            } else if (lastStar >= 0) {
                g = lastStar + 1;
                t = ++resume;
            } else {
                return false;
            }
        }
        while (g < glob.length() && glob.charAt(g) == '*') {
            g++;
        }
        return g == glob.length();
    }

    /** A nested class may be written as in source code, with a dot. */
    private static boolean accepts(char wanted, char found) {
        return wanted == found || wanted == '?' || wanted == '/' && found == '$';
    }
}
