import java.util.concurrent.SynchronousQueue;

/** Renaming self|other JOB_MILLISECONDS: a worker does three kinds of job in turn, each under its own name. */
public class Renaming {
    static final String PREFIX = "a-pool-with-a-long-name-";
    static volatile long sink;

    static void work(long milliseconds) throws InterruptedException {
        for (long end = System.nanoTime() + milliseconds * 1000000; System.nanoTime() < end;) sink++;
        Thread.sleep(1);
    }

    static void bake(long milliseconds) throws InterruptedException {
        work(milliseconds);
    }

    static void brew(long milliseconds) throws InterruptedException {
        work(milliseconds);
    }

    static void boil(long milliseconds) throws InterruptedException {
        work(milliseconds);
    }

    static String nameOf(int job) {
        return PREFIX + new String[] {"bake", "brew-\u00e9", "boil-\u65e5\u672c"}[job % 3];
    }

    static void serve(SynchronousQueue<Integer> jobs, boolean renames, long milliseconds) {
        try {
            for (;;) {
                int job = jobs.take();
                if (renames) Thread.currentThread().setName(nameOf(job));
                if (job % 3 == 0) bake(milliseconds);
                else if (job % 3 == 1) brew(milliseconds);
                else boil(milliseconds);
                jobs.put(job);
            }
        } catch (InterruptedException stopped) {
            return;
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        boolean bySelf = arguments[0].equals("self");
        SynchronousQueue<Integer> jobs = new SynchronousQueue<>();
        Thread worker = new Thread(() -> serve(jobs, bySelf, Long.parseLong(arguments[1])), nameOf(0));
        worker.start();
        for (int job = 0;; job++) {
            if (!bySelf) worker.setName(nameOf(job));
            jobs.put(job);
            jobs.take();
            if (job == 10) System.out.println("warm");
            // Collections move the Thread and its name.
            if (job % 50 == 0) System.gc();
        }
    }
}
