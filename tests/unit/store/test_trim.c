/* Rolling up, expiry, the size limit, and what they mean for cursors. */
#include "tests/unit/store/fixture.h"

#include <poll.h>

static void append_minutes(struct store *store, int first, int count)
{
    for (int minute = first; minute < first + count; minute++) {
        g_autofree char *leaf = g_strdup_printf("minute_%d", minute);
        append_count(store, MIDNIGHT_NS + minute * MINUTE_NS, MINUTE_NS, leaf, 1);
    }
}

static void append_unique_stacks(struct store *store, int number)
{
    AUTO(profile) window = window_create(MIDNIGHT_NS + number * MINUTE_NS, MINUTE_NS);
    for (int i = 0; i < 40; i++) {
        g_autofree char *leaf = g_strdup_printf("a_function_with_a_fairly_long_name_%d_%d", number, i);
        window_add(window, "cpu", "app", leaf, 1);
    }
    append_window(store, window);
}

/* Passes every unsent window, and gives how many there were. */
static int64_t drain(struct store_cursor *cursor)
{
    for (int64_t count = 0;; count++) {
        AUTO(profile) window = NULL;
        int64_t number;
        assert_true(store_cursor_read(cursor, &window, &number, NULL));
        if (!window)
            return count;
        assert_true(store_cursor_advance(cursor, number, NULL));
    }
}

static void rolling_up_keeps_totals_and_drops_detail(void **state)
{
    AUTO(store) store = open_store(*state, (struct store_limits){.detail_ns = 10 * MINUTE_NS});
    append_minutes(store, 0, 200);
    assert_int_equal(cpu_total(*state), 200);
    assert_in_range(run_sql(*state, "SELECT count(*) FROM spans WHERE level = 0"), 10, 15);
    assert_int_equal(cpu_between(*state, MIDNIGHT_NS + MINUTE_NS, MIDNIGHT_NS + 2 * MINUTE_NS), 60);
    assert_int_equal(cpu_between(*state, MIDNIGHT_NS + 150 * MINUTE_NS, MIDNIGHT_NS + 151 * MINUTE_NS), 5);
    assert_int_equal(cpu_between(*state, MIDNIGHT_NS + 195 * MINUTE_NS, MIDNIGHT_NS + 196 * MINUTE_NS), 1);
}

static void old_windows_expire_with_their_stacks(void **state)
{
    AUTO(store) store = open_store(*state, (struct store_limits){.retention_ns = 32 * MINUTE_NS});
    append_minutes(store, 0, 200);
    assert_in_range(cpu_total(*state), 31, 32);
    assert_int_equal(cpu_between(*state, INT64_MIN, MIDNIGHT_NS + 168 * MINUTE_NS), 0);
    assert_in_range(run_sql(*state, "SELECT count(*) FROM stacks"), 31, 34);
    assert_in_range(run_sql(*state, "SELECT count(*) FROM strings"), 31, 40);
}

static void a_clock_step_expires_nothing(void **state)
{
    struct store_limits limits = {.retention_ns = HOUR_NS, .detail_ns = HOUR_NS};
    AUTO(store) store = open_store(*state, limits);
    append_minutes(store, 0, 10);
    append_minutes(store, 5000000, 10);
    store_close(store);
    store = open_store(*state, limits);
    append_minutes(store, 9000000, 10);
    append_minutes(store, 0, 10);
    assert_int_equal(cpu_total(*state), 40);
}

static void time_while_the_machine_was_down_counts(void **state)
{
    AUTO(store) store = open_store(*state, (struct store_limits){.retention_ns = HOUR_NS});
    append_minutes(store, 0, 10);
    run_sql(*state, "UPDATE state SET boot_id = 'an earlier boot'");
    append_minutes(store, 600, 3);
    assert_int_equal(cpu_total(*state), 3);
}

static void the_size_limit_holds_and_keeps_the_newest(void **state)
{
    const int64_t limit = 512 << 10;
    AUTO(store) store = open_store(*state, (struct store_limits){.max_bytes = limit});
    AUTO(store_cursor) cursor = store_cursor_open(store, "stalled", NULL);
    for (int number = 0; number < 200; number++) {
        append_unique_stacks(store, number);
        assert_true(store_size_bytes(store) <= limit);
    }
    int64_t kept = cpu_total(*state) / 40;
    assert_in_range(kept, 25, 150);
    assert_int_equal(cpu_between(*state, MIDNIGHT_NS + (200 - kept) * MINUTE_NS, INT64_MAX), kept * 40);
    assert_int_equal(run_sql(*state, "SELECT count(*) FROM stacks"), kept * 40);
    assert_int_equal(store_cursor_backlog(cursor).evicted_windows, 200 - kept);
    assert_int_equal(store_cursor_backlog(cursor).unsent_windows, kept);
    assert_int_equal(drain(cursor), kept);
}

static void a_lowered_limit_shrinks_the_file(void **state)
{
    AUTO(store) store = open_store(*state, (struct store_limits){0});
    for (int number = 0; number < 150; number++)
        append_unique_stacks(store, number);
    store_close(store);
    store = open_store(*state, (struct store_limits){.max_bytes = 300 << 10});
    assert_true(store_size_bytes(store) > 600 << 10);
    append_unique_stacks(store, 150);
    assert_true(store_size_bytes(store) <= 300 << 10);
    assert_true(cpu_total(*state) >= 400);
}

static void unsent_windows_are_not_rolled_up(void **state)
{
    AUTO(store) store = open_store(*state, (struct store_limits){.detail_ns = MINUTE_NS});
    AUTO(store_cursor) cursor = store_cursor_open(store, "slow", NULL);
    append_minutes(store, 0, 100);
    assert_int_equal(store_cursor_backlog(cursor).unsent_windows, 100);
    assert_int_equal(drain(cursor), 100);
    append_minutes(store, 100, 1);
    assert_in_range(run_sql(*state, "SELECT count(*) FROM spans WHERE level = 0"), 1, 6);
    assert_int_equal(store_cursor_backlog(cursor).evicted_windows, 0);
    assert_int_equal(cpu_total(*state), 101);
}

static void a_cursor_wakes_resumes_and_passes_damage(void **state)
{
    AUTO(store) store = open_store(*state, (struct store_limits){0});
    AUTO(store_cursor) cursor = store_cursor_open(store, "a", NULL);
    struct pollfd wake = {.fd = store_cursor_fd(cursor), .events = POLLIN};
    append_minutes(store, 0, 2);
    assert_int_equal(poll(&wake, 1, 0), 1);
    assert_int_equal(drain(cursor), 2);
    assert_int_equal(poll(&wake, 1, 0), 0);
    append_minutes(store, 2, 3);
    store_cursor_close(cursor);
    store_close(store);

    run_sql(*state, "UPDATE blocks SET data = x'00' WHERE span = 4");
    store = open_store(*state, (struct store_limits){0});
    cursor = store_cursor_open(store, "a", NULL);
    assert_int_equal(store_cursor_backlog(cursor).unsent_windows, 3);
    assert_int_equal(drain(cursor), 2);
    assert_int_equal(store_cursor_backlog(cursor).evicted_windows, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DIRECTORY_TEST(rolling_up_keeps_totals_and_drops_detail),
        DIRECTORY_TEST(old_windows_expire_with_their_stacks),
        DIRECTORY_TEST(a_clock_step_expires_nothing),
        DIRECTORY_TEST(time_while_the_machine_was_down_counts),
        DIRECTORY_TEST(the_size_limit_holds_and_keeps_the_newest),
        DIRECTORY_TEST(a_lowered_limit_shrinks_the_file),
        DIRECTORY_TEST(unsent_windows_are_not_rolled_up),
        DIRECTORY_TEST(a_cursor_wakes_resumes_and_passes_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
