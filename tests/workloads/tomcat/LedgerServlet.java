import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Set;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Quick requests, of which one waits for a monitor that the thread "auditor" holds. With "?stall=N" that will be the
 * Nth from now. With "?truth" the answer is what that request measured of itself.
 */
public class LedgerServlet extends HttpServlet {
    private static final long serialVersionUID = 1;
    private static final long AUDIT_MS = 77;
    private static final long LAST_SLEEP_MS = 3;

    private static final AtomicLong UNTIL_STALL = new AtomicLong();
    private static final SynchronousQueue<Poster> AUDITS = new SynchronousQueue<>();
    private static final Ledger ARCHIVE = new Ledger();
    private static volatile boolean isAuditing;
    private static volatile String truth = "null";

    private static final class Poster {
        final Thread thread = Thread.currentThread();
        final Path status = Path.of("/proc/thread-self/status").toRealPath();

        Poster() throws IOException {
            sleeps();
        }

        long sleeps() throws IOException {
            return Long.parseLong(Files.readString(status).split("\nvoluntary_ctxt_switches:\t")[1].split("\n")[0]);
        }
    }

    private static final class Ledger {
        private long cents;

        synchronized long post(long amount) {
            cents += amount;
            return cents;
        }

        /**
         * HotSpot wakes a monitor's first waiter three times in 73 ms to look again. A release at such a moment would
         * wake nobody, so it is put off until the waiter is in the long sleep after those, or in its only one.
         */
        synchronized void audit(Poster poster) throws InterruptedException, IOException {
            long before = poster.sleeps();
            isAuditing = true;
            while (poster.thread.getState() != Thread.State.BLOCKED) {
                Thread.yield();
            }
            Thread.sleep(AUDIT_MS);
            for (int ms = 0; ms < AUDIT_MS && Set.of(2L, 3L).contains(poster.sleeps() - before); ms++) {
                Thread.sleep(1);
            }
            Thread.sleep(LAST_SLEEP_MS);
        }
    }

    @Override
    public void init() {
        Thread auditor = new Thread(LedgerServlet::auditOnRequest, "auditor");
        auditor.setDaemon(true);
        auditor.start();
    }

    private static void auditOnRequest() {
        try {
            while (true) {
                ARCHIVE.audit(AUDITS.take());
            }
        } catch (InterruptedException | IOException e) {
            throw new IllegalStateException(e);
        }
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        if (request.getParameter("truth") != null) {
            response.getWriter().write(truth);
            return;
        }
        if (request.getParameter("stall") != null) {
            UNTIL_STALL.set(Long.parseLong(request.getParameter("stall")) + 1);
        }
        long cents = UNTIL_STALL.decrementAndGet() == 0 ? postDuringAudit() : new Ledger().post(1);
        response.getWriter().write(String.format("order of %d cents%n", cents));
    }

    private static long postDuringAudit() throws IOException {
        Poster poster = new Poster();
        isAuditing = false;
        while (!AUDITS.offer(poster)) {
            Thread.yield();
        }
        while (!isAuditing) {
            Thread.yield();
        }
        long start = System.nanoTime();
        long cents = ARCHIVE.post(1);
        long stallUs = (System.nanoTime() - start) / 1000;
        truth = String.format("{\"thread\": \"%s\", \"stall_us\": %d}", Thread.currentThread().getName(), stallUs);
        return cents;
    }
}
