/* Threads that log when they slept, spun and woke one another, in Unix nanoseconds.
 *
 *     timeline rounds COUNT    actor naps, spins and then wakes listener, beside a bystander that only spins
 *     timeline storm COUNT     ping and pong trade that many bytes; halfway, pong stalls once
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "truth.h"

#define MAX_ROUNDS 100
#define NAP_NS (10 * MS)
#define SPIN_NS (10 * MS)
#define STALL_NS (50 * MS)

struct span {
    long from_ns, to_ns;
};

static struct span naps[MAX_ROUNDS], spins[MAX_ROUNDS], pokes[MAX_ROUNDS], stall, life;
static long count, spun_ns[MAX_ROUNDS];
static int there[2], back[2];
static cpu_set_t allowed;
static atomic_bool finished;

#define TIMED(span, work)                                                                                    \
    ((span).from_ns = clock_ns(CLOCK_REALTIME), (work), (span).to_ns = clock_ns(CLOCK_REALTIME))

static void begin(const char *name)
{
    pthread_setname_np(pthread_self(), name);
    pin(&allowed, 0);
}

FRAME static void take_nap(void)
{
    nap(NAP_NS);
}

FRAME static long compute(void)
{
    return spin(SPIN_NS);
}

FRAME static void poke(int fd)
{
    MUST(write(fd, "", 1));
}

FRAME static void await_poke(int fd)
{
    MUST(read(fd, &(char){0}, 1));
}

FRAME static void stall_once(void)
{
    nap(STALL_NS);
}

static void act_all_rounds(void)
{
    for (long i = 0; i < count; i++) {
        TIMED(naps[i], take_nap());
        TIMED(spins[i], spun_ns[i] = compute());
        TIMED(pokes[i], poke(there[1]));
    }
}

static void *act(void *unused)
{
    begin("actor");
    TIMED(life, act_all_rounds());
    finished = true;
    return unused;
}

static void *listen_for_pokes(void *unused)
{
    begin("listener");
    for (long i = 0; i < count; i++)
        await_poke(there[0]);
    return unused;
}

/* The timer that ends a nap interrupts this thread, in user space or in a system call. */
static void *stand_by(void *unused)
{
    begin("bystander");
    while (!finished) {
        for (volatile int i = 0; i < 200; i++) {
        }
        getppid();
    }
    return unused;
}

static void *ping(void *unused)
{
    begin("ping");
    for (long i = 0; i < count; i++) {
        poke(there[1]);
        await_poke(back[0]);
    }
    return unused;
}

static void *pong(void *unused)
{
    begin("pong");
    for (long i = 0; i < count; i++) {
        await_poke(there[0]);
        if (i == count / 2)
            TIMED(stall, stall_once());
        poke(back[1]);
    }
    return unused;
}

static void print_spans(const char *name, const struct span *spans, long span_count)
{
    printf("\"%s\": [", name);
    for (long i = 0; i < span_count; i++)
        printf("%s[%ld, %ld]", i ? ", " : "", spans[i].from_ns, spans[i].to_ns);
    printf("], ");
}

int main(int argc, char **argv)
{
    bool is_storm = argc == 3 && strcmp(argv[1], "storm") == 0;
    count = argc == 3 ? atol(argv[2]) : 0;
    if (count < 1 || (!is_storm && count > MAX_ROUNDS))
        errx(2, "usage: timeline rounds|storm COUNT");
    MUST(sched_getaffinity(0, sizeof allowed, &allowed));
    MUST(pipe(there));
    MUST(pipe(back));
    void *(*const casts[2][3])(void *) = {{listen_for_pokes, stand_by, act}, {ping, pong}};
    pthread_t threads[3];
    for (int i = 0; i < 3 - is_storm; i++)
        pthread_create(&threads[i], NULL, casts[is_storm][i], NULL);
    for (int i = 0; i < 3 - is_storm; i++)
        pthread_join(threads[i], NULL);
    long rounds = is_storm ? 0 : count, all_spun_ns = 0;
    for (long i = 0; i < rounds; i++)
        all_spun_ns += spun_ns[i];
    printf("{\"spun_ns\": %ld, ", all_spun_ns);
    print_spans("naps", naps, rounds);
    print_spans("spins", spins, rounds);
    print_spans("pokes", pokes, rounds);
    print_spans("stall", &stall, 1);
    print_spans("life", &life, 1);
    end_truth();
}
