package hearth.engine;

import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;

/**
 * The file of results, mapped into memory, so that hearth has every count however the JVM ends. The layout is
 * described in java_counters.h.
 */
final class Counters {
    static final int STATE_RUNNING = 1;
    static final int STATE_RESTORED = 2;
    static final int STATE_FAILED = 3;

    static final int METHOD = 1;
    static final int PATH = 2;
    static final int OCTAVE = 3;
    static final int MATCHED = 4;
    static final int CANDIDATE = 5;
    static final int NOTICE = 6;
    static final int FAILURE = 7;
    static final int SLOW = 8;
    static final int NAMESPACE = 9;

    /** What allocate returns when the file or its file system is full. */
    static final int NONE = 0;

    private static final long MAGIC = 0x3168747261656821L;
    private static final int STATE_WORD = 1;
    private static final int USED_WORD = 2;
    private static final int PID_WORD = 3;
    private static final int LOST_WORD = 4;
    private static final int HEADER_BYTES = 5 * Long.BYTES;
    private static final int CAPACITY_BYTES = 64 << 20;
    private static final int GROWTH_BYTES = 64 << 10;

    private final RandomAccessFile file;
    private final ByteBuffer memory;
    private int usedBytes = HEADER_BYTES;
    private int backedBytes;
    private boolean backing;
    private boolean closed;

    Counters(File mailbox) throws IOException {
        File path = new File(mailbox, "0.counters");
        for (int number = 1; !path.createNewFile(); number++) {
            path = new File(mailbox, number + ".counters");
        }
        if (!path.setReadable(false, false) || !path.setReadable(true, true)) {
            throw new IOException("cannot make " + path + " private");
        }
        file = new RandomAccessFile(path, "rw");
        memory = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, CAPACITY_BYTES)
                .order(ByteOrder.LITTLE_ENDIAN);
        back(HEADER_BYTES);
        set(0, PID_WORD, ownPid());
        set(0, USED_WORD, usedBytes);
        set(0, 0, MAGIC);
        allocate(NAMESPACE, 2, Kernel.pidNamespace());
    }

    private static long ownPid() throws IOException {
        String name = new File("/proc/self").getCanonicalFile().getName();
        return name.equals("self") ? 0 : Long.parseLong(name);
    }

    /**
     * A store into a hole of a full file system would raise SIGBUS, where a write only fails. This stays a step
     * ahead, for the records that are added while it is at work.
     */
    private void back(int bytes) throws IOException {
        if (backing) {
            return;
        }
        backing = true;
        try {
            while (backedBytes < Math.min(bytes + GROWTH_BYTES, CAPACITY_BYTES)) {
                file.seek(backedBytes);
                file.write(new byte[GROWTH_BYTES]);
                backedBytes += GROWTH_BYTES;
            }
        } finally {
            backing = false;
        }
    }

    /**
     * Adds a record of that many words, of which word 1 is its subject, and returns its offset. Any call in here
     * may load a class, and so come back here through the transformer.
     */
    synchronized int allocate(int kind, int words, long subject) {
        try {
            back(usedBytes + words * Long.BYTES);
        } catch (IOException fullOrClosed) {
            return NONE;
        }
        int record = usedBytes;
        if (closed || record + words * Long.BYTES > backedBytes) {
            return NONE;
        }
        usedBytes += words * Long.BYTES;
        set(record, 0, (long) words << 32 | kind);
        set(record, 1, subject);
        while (get(0, USED_WORD) != usedBytes) {
            set(0, USED_WORD, usedBytes);
        }
        return record;
    }

    synchronized int write(int kind, long subject, String text) {
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        int record = allocate(kind, 3 + bytes.length / Long.BYTES, subject);
        if (record != NONE) {
            setBytes(record, 2, 1 + bytes.length / Long.BYTES, bytes);
        }
        return record;
    }

    /** Names to suggest must leave room for results. */
    synchronized void writeCandidate(String name) {
        if (usedBytes < CAPACITY_BYTES / 8) {
            write(CANDIDATE, 0, name);
        }
    }

    long get(int record, int word) {
        return memory.getLong(record + word * Long.BYTES);
    }

    void set(int record, int word, long value) {
        memory.putLong(record + word * Long.BYTES, value);
    }

    /** Fills that many words, with as much of the UTF-8 as fits in whole characters and then zeroes. */
    void setBytes(int record, int word, int words, byte[] text) {
        int length = Math.min(text.length, words * Long.BYTES);
        while (length < text.length && (text[length] & 0xc0) == 0x80) {
            length--;
        }
        for (int i = 0; i < words * Long.BYTES; i++) {
            memory.put(record + word * Long.BYTES + i, i < length ? text[i] : 0);
        }
    }

    void add(int record, int word, long value) {
        set(record, word, get(record, word) + value);
    }

    synchronized void addLost(long calls) {
        add(0, LOST_WORD, calls);
    }

    synchronized void setState(int state) {
        set(0, STATE_WORD, state);
    }

    synchronized void close(int state) throws IOException {
        closed = true;
        setState(state);
        file.close();
    }
}
