/* Does as each line of its input says, and answers "done N AMOUNT" for the Nth.
 *
 * touch COUNT     takes that many page faults in touch_pages()
 * spin MS         burns CPU in spin_first(); `whirl` does so in spin_second(). The amount is in microseconds.
 * wander MS       burns CPU under stacks that are deep and all different
 * switch MS       passes a byte between two threads for that long
 * threads COUNT   starts that many threads, one after another, each of which takes a fault and ends
 */
#include "capture/truth.h"

#include <pthread.h>
#include <sys/mman.h>

FRAME long touch_pages(long count)
{
    char *pages = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(madvise(pages, count * PAGE, MADV_NOHUGEPAGE));
    for (long i = 0; i < count; i++)
        ((volatile char *)pages)[i * PAGE] = 1;
    munmap(pages, count * PAGE);
    return count;
}

FRAME long spin_first(long duration_ms)
{
    return spin(duration_ms * MS) / 1000;
}

FRAME long spin_second(long duration_ms)
{
    return spin(duration_ms * MS) / 1000;
}

long turn_left(int depth), turn_right(int depth);

/* Not a function, which would be a further frame. */
#define DESCEND(depth) ((depth) ? (random() & 1 ? turn_left : turn_right)((depth)-1) : spin(MS / 5))

FRAME long turn_left(int depth)
{
    return DESCEND(depth) + 1;
}

FRAME long turn_right(int depth)
{
    return DESCEND(depth) - 1;
}

FRAME long wander(long duration_ms)
{
    long end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + duration_ms * MS, count = 0;
    for (; clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns; count++)
        DESCEND(900);
    return count;
}

static int there[2], back[2];

FRAME void *echo(void *unused)
{
    for (char byte; read(there[0], &byte, 1) == 1;)
        MUST(write(back[1], &byte, 1));
    return unused;
}

FRAME long pass_bytes(long duration_ms)
{
    long count = 0, end_ns = clock_ns(CLOCK_MONOTONIC) + duration_ms * MS;
    for (char byte = 0; clock_ns(CLOCK_MONOTONIC) < end_ns; count++) {
        MUST(write(there[1], &byte, 1));
        MUST(read(back[0], &byte, 1));
    }
    return count;
}

FRAME void *live_briefly(void *unused)
{
    touch_pages(1);
    return unused;
}

FRAME long start_threads(long count)
{
    for (long i = 0; i < count; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, live_briefly, NULL) != 0)
            return i;
        pthread_join(thread, NULL);
    }
    return count;
}

int main(void)
{
    static const struct {
        const char *word;
        long (*act)(long);
    } orders[] = {{"touch", touch_pages}, {"spin", spin_first},   {"whirl", spin_second},
                  {"wander", wander},     {"switch", pass_bytes}, {"threads", start_threads}};
    pthread_t thread;
    MUST(pipe(there));
    MUST(pipe(back));
    pthread_create(&thread, NULL, echo, NULL);
    setlinebuf(stdout);
    puts("ready");
    char word[16];
    for (long number = 1, amount; scanf("%15s %ld", word, &amount) == 2; number++) {
        for (size_t i = 0; i < sizeof(orders) / sizeof(*orders); i++) {
            if (strcmp(word, orders[i].word) == 0)
                printf("done %ld %ld\n", number, orders[i].act(amount));
        }
    }
    return 0;
}
