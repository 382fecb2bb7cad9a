/** Calls leaky.c's library, the first argument, as often as the second says, between two lines of input. */
public class Leaks {
    static native void work();

    static void serve(int calls) {
        for (int i = 0; i < calls; i++) {
            work();
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        System.out.println("ready");
        System.in.read();
        serve(Integer.parseInt(arguments[1]));
        System.out.println("done");
        System.in.read();
    }
}
