#include "base/deputy.h"

#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/clock.h"

#define LOOK_INTERVAL_NS (25 * NS_PER_MS)

enum turn {
    TURN_OF_CALLER,
    TURN_OF_DEPUTY,
};

struct deputy {
    struct companion *companion;
    atomic_int turn;
    struct system_call call;
    long result;
    int cpu; /* that it is bound to, or -1 */
    void *buffer;
};

static void pass_turn(struct deputy *deputy, enum turn turn)
{
    deputy->turn = (int)turn;
    syscall(SYS_futex, &deputy->turn, FUTEX_WAKE_PRIVATE, 1, NULL);
}

/* False if the time ran out. */
static bool sleep_during(struct deputy *deputy, enum turn turn, const struct timespec *limit)
{
    return syscall(SYS_futex, &deputy->turn, FUTEX_WAIT_PRIVATE, turn, limit) == 0 || errno != ETIMEDOUT;
}

static void serve(void *data)
{
    struct deputy *deputy = data;
    /* Otherwise each call costs its caller a turn on a busy CPU, and a brief JVM is gone before it is read.
     */
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    for (;;) {
        while (deputy->turn == TURN_OF_CALLER)
            sleep_during(deputy, TURN_OF_CALLER, NULL);
        const long *arguments = deputy->call.arguments;
        long result = syscall(deputy->call.number, arguments[0], arguments[1], arguments[2], arguments[3],
                              arguments[4]);
        deputy->result = result < 0 ? -errno : result;
        pass_turn(deputy, TURN_OF_CALLER);
    }
}

struct deputy *deputy_create(void)
{
    struct deputy *deputy = g_new(struct deputy, 1);
    *deputy = (struct deputy){.cpu = -1, .buffer = g_malloc(DEPUTY_BUFFER_BYTES)};
    deputy->companion = companion_start(DEPUTY_NAME, serve, deputy, SIGKILL);
    if (deputy->companion)
        return deputy;
    deputy_destroy(deputy);
    return NULL;
}

void deputy_destroy(struct deputy *deputy)
{
    companion_destroy(deputy->companion);
    /* A call that stalled may have left a process's environment there. */
    explicit_bzero(deputy->buffer, DEPUTY_BUFFER_BYTES);
    g_free(deputy->buffer);
    g_free(deputy);
}

void *deputy_buffer(struct deputy *deputy)
{
    return deputy->buffer;
}

/* Waking another CPU costs several times as much as a switch on this one. */
static void bring_to_this_cpu(struct deputy *deputy)
{
    int cpu = sched_getcpu();
    if (cpu == deputy->cpu || cpu < 0 || cpu >= CPU_SETSIZE)
        return;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET((size_t)cpu, &only);
    sched_setaffinity(companion_pid(deputy->companion), sizeof(only), &only);
    deputy->cpu = cpu;
}

bool deputy_call(struct deputy *deputy, const struct system_call *call, int64_t *patience_ns)
{
    deputy->call = *call;
    deputy->result = -EINTR;
    bring_to_this_cpu(deputy);
    pass_turn(deputy, TURN_OF_DEPUTY);
    while (!deputy_is_done(deputy) && *patience_ns > 0) {
        if (sleep_during(deputy, TURN_OF_DEPUTY, &(struct timespec){.tv_nsec = LOOK_INTERVAL_NS}))
            continue;
        if (companion_is_asleep(deputy->companion))
            *patience_ns -= LOOK_INTERVAL_NS;
        else
            bring_to_this_cpu(deputy);
    }
    return deputy_is_done(deputy);
}

bool deputy_is_done(const struct deputy *deputy)
{
    return deputy->turn == TURN_OF_CALLER || companion_has_ended(deputy->companion);
}

long deputy_result(const struct deputy *deputy)
{
    return deputy->result;
}

struct companion *deputy_companion(const struct deputy *deputy)
{
    return deputy->companion;
}
