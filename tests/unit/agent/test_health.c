/* When the agent calls itself unwell, and when it asks for a restart. */
#include "tests/unit/checks.h"

#include <string.h>

#include "agent/routes/health.h"
#include "base/clock.h"
#include "store/errors.h"

static int create(void **state)
{
    *state = health_create(10 * NS_PER_S);
    return 0;
}

static int destroy(void **state)
{
    health_destroy(*state);
    return 0;
}

static void assert_health(struct health *health, int64_t now_s, const char *fault, bool calls_for_restart)
{
    struct health_report report = health_check(health, now_s * NS_PER_S);
    g_autofree char *found = report.fault;
    assert_true(g_str_has_prefix(found ? found : "ok", fault));
    assert_int_equal(report.calls_for_restart, calls_for_restart);
}

static void windows_are_missed_after_two_intervals_and_a_minute(void **state)
{
    assert_health(*state, 300, "ok", false);
    health_note_loading(*state, 300 * NS_PER_S);
    assert_health(*state, 900, "ok", false);
    assert_health(*state, 901, "recording has not begun for", true);
    health_note_window(*state, 1000 * NS_PER_S);
    assert_health(*state, 1080, "ok", false);
    assert_health(*state, 1081, "no window has been made for", true);
    health_note_window(*state, 1081 * NS_PER_S);
    assert_health(*state, 1082, "ok", false);
}

static void a_store_that_hangs_is_a_fault_though_windows_are_made(void **state)
{
    health_note_store_busy(*state, 1000 * NS_PER_S);
    health_note_window(*state, 1080 * NS_PER_S);
    assert_health(*state, 1080, "ok", false);
    assert_health(*state, 1081, "windows are not being stored: the store has not answered for", true);
    health_note_store_idle(*state);
    assert_health(*state, 1082, "ok", false);
}

static void only_a_failure_that_a_restart_may_mend_calls_for_one(void **state)
{
    g_autoptr(GError) full = g_error_new(STORE_OBSTRUCTED, HEARTH_ERROR_FAILED, "full");
    g_autoptr(GError) other = g_error_new(HEARTH_ERROR, HEARTH_ERROR_FAILED, "read-only");
    health_note_window(*state, 0);
    health_note_write(*state, other);
    assert_health(*state, 1, "windows are not being stored: read-only", true);
    health_note_write(*state, full);
    assert_health(*state, 1, "windows are not being stored: full", false);
    assert_health(*state, 100, "no window has been made", true);
    health_note_write(*state, NULL);
    assert_health(*state, 1, "ok", false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(windows_are_missed_after_two_intervals_and_a_minute, create, destroy),
        cmocka_unit_test_setup_teardown(a_store_that_hangs_is_a_fault_though_windows_are_made, create,
                                        destroy),
        cmocka_unit_test_setup_teardown(only_a_failure_that_a_restart_may_mend_calls_for_one, create,
                                        destroy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
