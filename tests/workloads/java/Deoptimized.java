/** Spins under a compiled frame that the JVM has given up, and whose return address it has replaced. */
public class Deoptimized {
    static class Shape {
        int sides() {
            return 0;
        }
    }

    static class Square extends Shape {
        @Override
        int sides() {
            return 4;
        }
    }

    static Shape shape = new Shape();
    static volatile int sink;

    static void spin(boolean forever) throws ReflectiveOperationException {
        if (!forever) return;
        shape = (Shape) Class.forName("Deoptimized$Square").getDeclaredConstructor().newInstance();
        System.out.println("warm");
        while (true) sink++;
    }

    static void inlined(boolean forever) throws ReflectiveOperationException {
        spin(forever);
    }

    static int compiled(boolean forever) throws ReflectiveOperationException {
        inlined(forever);
        return shape.sides();
    }

    public static void main(String[] arguments) throws ReflectiveOperationException {
        for (int i = 0; ; i++) sink += compiled(i == 20_000);
    }
}
