/** Host LIBRARY CODE: runs Python's code in a JVM, through the library made from in_jvm.c. */
public class Host {
    private static native void runPython(String code);

    public static void main(String[] arguments) {
        System.load(arguments[0]);
        runPython(arguments[1]);
    }
}
