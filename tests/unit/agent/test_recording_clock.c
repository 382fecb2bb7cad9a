/* What counts against the ceiling on CPU. */
#include "tests/unit/checks.h"

#include <glib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/recording_clock.h"
#include "base/clock.h"
#include "base/guard.h"

#define WORK_NS (20 * NS_PER_MS)
#define MOST_CALLS 200000

static void *keep_a_deputy_busy(void *unused G_GNUC_UNUSED)
{
    struct guarded_call call = {{SYS_getppid, {0}}, .kind = SUBJECT_PROCESS, .pid = getpid()};
    guard_start();
    for (int i = 0; i < MOST_CALLS && guard_cpu_ns() < WORK_NS; i++)
        guard_call(&call);
    guard_stop();
    return NULL;
}

static void a_helper_that_has_ended_counts_once(void **state G_GNUC_UNUSED)
{
    struct recording_clock *clock = recording_clock_create();
    g_thread_join(g_thread_new("uncounted", keep_a_deputy_busy, NULL));
    assert_true(recording_clock_take_ns(clock) >= WORK_NS);
    assert_true(recording_clock_take_ns(clock) < WORK_NS);
    recording_clock_destroy(clock);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_helper_that_has_ended_counts_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
