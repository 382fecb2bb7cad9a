package hearth.engine;

import java.util.ArrayList;
import java.util.List;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.FrameNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.InsnNode;
import org.objectweb.asm.tree.LabelNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TryCatchBlockNode;
import org.objectweb.asm.tree.VarInsnNode;

/**
 * Turns a method's body into the like of
 *
 * <pre>
 * Object call = enter(number);
 * try { BODY, with exit(call, 0) before each return } catch (Throwable t) { exit(call, 1); throw t; }
 * </pre>
 *
 * Stack map frames are extended and not computed anew, which would need other classes loaded.
 */
final class MethodRewriter {
    private MethodRewriter() {
    }

    /** The method must have been read with expanded frames. */
    static void rewrite(MethodNode method, int number, boolean hasFrames) {
        int slot = method.maxLocals;
        LabelNode start = new LabelNode();
        InsnList entry = new InsnList();
        entry.add(new LdcInsnNode(number));
        entry.add(callProbe("enter", "(I)Ljava/lang/Object;"));
        entry.add(new VarInsnNode(Opcodes.ASTORE, slot));
        entry.add(start);
        if (method.name.equals("<init>")) {
            method.instructions.insert(findSuperCall(method), entry);
        } else {
            method.instructions.insert(entry);
        }

        for (AbstractInsnNode node = start; node != null; node = node.getNext()) {
            if (node instanceof FrameNode) {
                FrameNode frame = (FrameNode) node;
                frame.local = withCall(frame.local, slot);
            } else if (node.getOpcode() >= Opcodes.IRETURN && node.getOpcode() <= Opcodes.RETURN) {
                method.instructions.insertBefore(node, exit(slot, Opcodes.ICONST_0));
            }
        }
        addHandler(method, start, slot, hasFrames);
        method.maxLocals++;
        method.maxStack = Math.max(method.maxStack, 1) + 2;
    }

    private static void addHandler(MethodNode method, LabelNode start, int slot, boolean hasFrames) {
        LabelNode handler = new LabelNode();
        method.instructions.add(handler);
        if (hasFrames) {
            Object[] locals = withCall(new ArrayList<Object>(), slot).toArray();
            Object[] stack = {"java/lang/Throwable"};
            method.instructions.add(new FrameNode(Opcodes.F_NEW, locals.length, locals, stack.length, stack));
        }
        method.instructions.add(exit(slot, Opcodes.ICONST_1));
        method.instructions.add(new InsnNode(Opcodes.ATHROW));
        // Last in the table, so that the method's own handlers come first.
        method.tryCatchBlocks.add(new TryCatchBlockNode(start, handler, handler, null));
    }

    /** The verifier lets no handler cover the call of super(...), so a constructor is timed from after it. */
    private static AbstractInsnNode findSuperCall(MethodNode method) {
        int unconstructed = 0;
        for (AbstractInsnNode node : method.instructions) {
            if (node.getOpcode() == Opcodes.NEW) {
                unconstructed++;
            } else if (node.getOpcode() == Opcodes.INVOKESPECIAL && ((MethodInsnNode) node).name.equals("<init>")) {
                if (unconstructed == 0) {
                    return node;
                }
                unconstructed--;
            }
        }
        throw new IllegalArgumentException("a constructor calls no other");
    }

    private static List<Object> withCall(List<Object> locals, int slot) {
        List<Object> extended = new ArrayList<>(locals);
        int slots = 0;
        for (Object type : locals) {
            slots += Opcodes.LONG.equals(type) || Opcodes.DOUBLE.equals(type) ? 2 : 1;
        }
        for (; slots < slot; slots++) {
            extended.add(Opcodes.TOP);
        }
        extended.add("java/lang/Object");
        return extended;
    }

    private static InsnList exit(int slot, int pushThrown) {
        InsnList code = new InsnList();
        code.add(new VarInsnNode(Opcodes.ALOAD, slot));
        code.add(new InsnNode(pushThrown));
        code.add(callProbe("exit", "(Ljava/lang/Object;I)V"));
        return code;
    }

    private static MethodInsnNode callProbe(String name, String descriptor) {
        return new MethodInsnNode(Opcodes.INVOKESTATIC, Probe.INTERNAL_NAME, name, descriptor, false);
    }
}
