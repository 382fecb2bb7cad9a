/* explain on a store, whose sums hide how a level went. */
#include <string.h>

#include "profile/analysis/explain.h"
#include "profile/analysis/history.h"
#include "tests/unit/store/fixture.h"

#define MIB (1024 * 1024)
#define WINDOW_NS (10 * NS_PER_S)
#define WINDOWS 12

static struct profile *query(const struct history *history, int64_t from_unix_ns, int64_t to_unix_ns,
                             char *const *events, GError **error)
{
    return store_query(history->location, &(struct store_query){from_unix_ns, to_unix_ns, .events = events},
                       error);
}

static void add_level(struct profile *window, const char *function, int64_t bytes)
{
    struct event inuse = event_describe("inuse");
    frame_id frame = profile_add_named_frame(window, function, FRAME_NATIVE);
    profile_add_sample(window, &(struct sample){.event = profile_add_event(window, &inuse),
                                                .stack = profile_add_stack(window, &frame, 1),
                                                .values = {[MEASURE_COUNT] = 1, [MEASURE_BYTES] = bytes}});
}

static struct explanation *explain_range(const char *directory, int64_t from_unix_ns, int64_t to_unix_ns)
{
    struct history history = {query, "--store", directory, from_unix_ns, .to_unix_ns = to_unix_ns};
    AUTO(profile) profile = history_load(&history, NULL);
    assert_non_null(profile);
    g_autofree char *source = history_command(&history, profile);
    return explain(profile, source);
}

static void growth_shows_across_windows_and_not_within_one(void **directory)
{
    struct store *store = open_store(*directory, (struct store_limits){0});
    for (int64_t i = 0; i < WINDOWS; i++) {
        AUTO(profile) window = window_create(MIDNIGHT_NS + i * WINDOW_NS, WINDOW_NS);
        add_level(window, "open_session", (i + 1) * 4 * MIB);
        add_level(window, "load_table", 200 * MIB);
        append_window(store, window);
    }
    store_close(store);

    AUTO(explanation) all = explain_range(*directory, INT64_MIN, INT64_MAX);
    assert_int_equal(all->count, 1);
    assert_int_equal(all->findings[0].kind, FINDING_LEAK);
    assert_string_equal(all->findings[0].place.frame, "open_session");
    assert_in_range(all->findings[0].amount, 40 * MIB, 48 * MIB);
    assert_non_null(
        strstr(all->findings[0].command, "--from 2024-10-04T00:00:00.000Z --to 2024-10-04T00:02:00.000Z"));
    AUTO(explanation) one = explain_range(*directory, MIDNIGHT_NS, MIDNIGHT_NS + WINDOW_NS);
    assert_int_equal(one->count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DIRECTORY_TEST(growth_shows_across_windows_and_not_within_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
