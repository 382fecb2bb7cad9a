/* What counts against the ceiling on CPU. */
#include "tests/unit/checks.h"

#include <fcntl.h>

#include "agent/recording_clock.h"
#include "base/clock.h"
#include "base/guard.h"
#include "base/guarded_io.h"

#define WORK_NS (30 * NS_PER_MS)

static void *keep_a_deputy_busy(void *unused G_GNUC_UNUSED)
{
    char bytes[16384];
    int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    guard_start();
    while (guard_cpu_ns() < WORK_NS && guarded_pread(fd, bytes, sizeof(bytes), 0) > 0)
        continue;
    guard_stop();
    close(fd);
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
