/* What goes into a store comes out again, over any range. */
#include "tests/unit/store/fixture.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "profile/model/length.h"

static const struct store_limits no_limits = {0};

static void every_part_of_a_sample_survives(void **state)
{
    AUTO(store) store = open_store(*state, no_limits);
    AUTO(profile) window = window_create(MIDNIGHT_NS, NS_PER_S);
    struct frame frame = {.address = UINT64_MAX,
                          .line = 375,
                          .kind = FRAME_COMPILED,
                          .runtime = RUNTIME_DOTNET,
                          .flags = FRAME_INLINED};
    frame.name = profile_intern(window, "a;b\n<script>");
    frame.signature = profile_intern(window, "(int)");
    frame.file = profile_intern(window, "A.java");
    frame.module = profile_intern(window, "/lib/a.so");
    frame.build_id = profile_intern(window, "abcd");
    frame_id id = profile_add_frame(window, &frame);
    struct sample sample = {.values = {INT64_MAX, -5, 7}};
    sample.stack = profile_add_stack(window, &id, 1);
    sample.labels = profile_with_label(window, 0, "pod", "é");
    profile_add_sample(window, &sample);
    profile_edit_event(window, 0)->lost[LOSS_RING_FULL] = 3;
    append_window(store, window);

    AUTO(profile) read = query_range(*state, INT64_MIN, INT64_MAX);
    size_t count, depth;
    const struct sample *samples = profile_samples(read, &count);
    assert_int_equal(count, 1);
    assert_memory_equal(samples->values, sample.values, sizeof(sample.values));
    assert_string_equal(profile_label(read, samples->labels, "pod"), "é");
    const struct frame *found = profile_frame(read, profile_stack(read, samples->stack, &depth)[0]);
    g_autofree char *text =
        g_strjoin("|", profile_string(read, found->name), profile_string(read, found->signature),
                  profile_string(read, found->file), profile_string(read, found->module),
                  profile_string(read, found->build_id), NULL);
    assert_string_equal(text, "a;b\n<script>|(int)|A.java|/lib/a.so|abcd");
    assert_true(found->address == UINT64_MAX && found->line == 375 && found->kind == FRAME_COMPILED &&
                found->runtime == RUNTIME_DOTNET && found->flags == FRAME_INLINED);
    assert_int_equal(profile_event(read, samples->event)->lost[LOSS_RING_FULL], 3);
    assert_int_equal(profile_event(read, samples->event)->period, 1000);
    assert_int_equal(profile_event_count(read), 2);
    assert_int_equal(profile_time_range(read).duration_ns, NS_PER_S);
    assert_string_equal(profile_label(read, profile_facts(read), "host"), "test");
}

static void a_stack_is_kept_once_across_restarts(void **state)
{
    for (int run = 0; run < 3; run++) {
        AUTO(store) store = open_store(*state, no_limits);
        append_count(store, MIDNIGHT_NS + run * NS_PER_S, NS_PER_S, "work", 5);
    }
    assert_int_equal(cpu_total(*state), 15);
    assert_int_equal(run_sql(*state, "SELECT count(*) FROM stacks"), 1);
    assert_int_equal(run_sql(*state, "SELECT count(*) FROM frames"), 2);
}

/* Windows of any length, with gaps, clock steps both ways and restarts, against the plain sum. */
static void any_range_equals_the_sum_of_its_windows(void **state)
{
    enum {
        WINDOWS = 600
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(8);
    int64_t middle_ns[WINDOWS], counts[WINDOWS], now_ns = MIDNIGHT_NS;
    AUTO(store) store = NULL;
    for (int i = 0; i < WINDOWS; i++) {
        if (i % 97 == 0) {
            store_close(store);
            store = open_store(*state, no_limits);
        }
        if (g_rand_int_range(random, 0, 25) == 0)
            now_ns += g_rand_int_range(random, -600, 1200) * MINUTE_NS;
        int64_t duration_ns = g_rand_int_range(random, 1, 200) * NS_PER_S;
        g_autofree char *leaf = g_strdup_printf("f%d", g_rand_int_range(random, 0, 30));
        counts[i] = g_rand_int_range(random, 1, 1000);
        middle_ns[i] = now_ns + duration_ns / 2;
        append_count(store, now_ns, duration_ns, leaf, counts[i]);
        now_ns += duration_ns;
    }
    assert_true(run_sql(*state, "SELECT count(*) FROM spans WHERE level = 3") > 2);
    for (int round = 0; round < 60; round++) {
        int64_t a_ns = middle_ns[g_rand_int_range(random, 0, WINDOWS)];
        int64_t b_ns = middle_ns[g_rand_int_range(random, 0, WINDOWS)];
        int64_t from_ns = MIN(a_ns, b_ns), to_ns = MAX(a_ns, b_ns) + (a_ns == b_ns), expected = 0;
        for (int i = 0; i < WINDOWS; i++)
            expected += from_ns <= middle_ns[i] && middle_ns[i] < to_ns ? counts[i] : 0;
        assert_int_equal(cpu_between(*state, from_ns, to_ns), expected);
    }
}

static void a_range_inside_a_window_gives_that_window(void **state)
{
    AUTO(store) store = open_store(*state, no_limits);
    append_count(store, MIDNIGHT_NS, 10 * NS_PER_S, "work", 5);
    assert_int_equal(cpu_between(*state, MIDNIGHT_NS + NS_PER_S, MIDNIGHT_NS + 2 * NS_PER_S), 5);
    /* Windows start a little after the round times that people ask for. */
    assert_int_equal(cpu_between(*state, MIDNIGHT_NS - NS_PER_MS, MIDNIGHT_NS + 2 * NS_PER_S), 5);
    assert_int_equal(cpu_between(*state, INT64_MIN, MIDNIGHT_NS + 2 * NS_PER_S), 0);
}

static void labels_and_events_narrow_a_query_and_its_timeline(void **state)
{
    AUTO(store) store = open_store(*state, no_limits);
    for (int i = 0; i < 120; i++) {
        AUTO(profile) window = window_create(MIDNIGHT_NS + i * MINUTE_NS, MINUTE_NS);
        window_add(window, "cpu", "a", "work", 1);
        window_add(window, "cpu", "b", "work", 10);
        window_add(window, "cpu", "c", "work", 100);
        window_add(window, "offcpu", "a", "sleep", 1000);
        append_window(store, window);
    }
    g_autoptr(GPtrArray) where = g_ptr_array_new();
    g_ptr_array_add(where, "process=a");
    g_ptr_array_add(where, "process=c");
    struct store_query query = {INT64_MIN, INT64_MAX, (char *[]){"cpu", NULL}, .where = where};
    AUTO(profile) sum = store_query(*state, &query, NULL);
    assert_int_equal(profile_event_count(sum), 1);
    assert_int_equal(profile_total(sum, 0, MEASURE_COUNT), 120 * 101);
    AUTO(profile) timeline = store_query_timeline(*state, &query, 20, NULL);
    assert_int_equal(profile_total(timeline, 0, MEASURE_COUNT), 120 * 101);
    assert_int_equal(profile_window_count(timeline), 23 + 5);

    query.events = (char *[]){"wall", NULL};
    AUTO(profile) wall = store_query(*state, &query, NULL);
    assert_int_equal(profile_event_count(wall), 2);
    AUTO(profile)
    usual = store_query(*state, &(struct store_query){0, INT64_MAX, .default_event_only = true}, NULL);
    assert_int_equal(profile_total(usual, 0, MEASURE_COUNT), 120 * 111);
    assert_string_equal(profile_event(usual, 1)->name, "offcpu");
    assert_int_equal(profile_total(usual, 1, MEASURE_COUNT), 0);
    query.max_memory_bytes = 100;
    assert_null(store_query(*state, &query, NULL));
}

static void the_default_event_has_samples(void **state)
{
    AUTO(store) store = open_store(*state, no_limits);
    AUTO(profile) window = window_create(MIDNIGHT_NS, NS_PER_S);
    window_add(window, "offcpu", "app", "nap", 3);
    append_window(store, window);
    struct store_query query = {0, INT64_MAX, .default_event_only = true};
    AUTO(profile) usual = store_query(*state, &query, NULL);
    assert_string_equal(profile_event(usual, 1)->name, "offcpu");
    assert_int_equal(profile_total(usual, 1, MEASURE_COUNT), 3);
}

static void an_event_that_was_shed_for_a_while_has_its_own_length(void **state)
{
    AUTO(store) store = open_store(*state, no_limits);
    append_count(store, MIDNIGHT_NS, MINUTE_NS, "work", 1);
    AUTO(profile) cpu_only = profile_create();
    struct event cpu = event_describe("cpu");
    profile_add_event(cpu_only, &cpu);
    profile_add_window(cpu_only, (struct window){MIDNIGHT_NS + MINUTE_NS, 4 * MINUTE_NS});
    append_window(store, cpu_only);
    append_count(store, MIDNIGHT_NS + HOUR_NS, 5 * MINUTE_NS, "work", 1);
    AUTO(profile) sum = query_range(*state, INT64_MIN, INT64_MAX);
    assert_int_equal(length_of_event_ns(sum, "cpu"), 10 * MINUTE_NS);
    assert_int_equal(length_of_event_ns(sum, "offcpu"), 6 * MINUTE_NS);
}

static void a_store_has_one_writer_and_is_private(void **state)
{
    chmod(*state, 0755);
    AUTO(store) store = open_store(*state, no_limits);
    g_autoptr(GError) error = NULL;
    assert_null(store_open(*state, &no_limits, &error));
    assert_non_null(strstr(error->message, "another agent"));
    append_count(store, MIDNIGHT_NS, NS_PER_S, "work", 1);
    static const char *const names[] = {".", "hearth.db", "hearth.db-wal", "hearth.db-shm"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_build_filename(*state, names[i], NULL);
        struct stat status;
        assert_int_equal(stat(path, &status), 0);
        assert_int_equal(status.st_mode & 077, 0);
    }
}

static void a_write_that_fails_leaves_nothing_and_the_next_succeeds(void **state)
{
    AUTO(store) store = open_store(*state, no_limits);
    append_count(store, MIDNIGHT_NS, NS_PER_S, "before", 1);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    AUTO(profile) window = window_create(MIDNIGHT_NS + HOUR_NS, NS_PER_S);
    window_add(window, "cpu", "app", "during", 10);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, usual.rlim_max});
    bool stored = store_append(store, window, NULL);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_false(stored);
    assert_int_equal(cpu_total(*state), 1);
    append_window(store, window);
    assert_int_equal(cpu_total(*state), 11);
}

static void damage_is_named_and_keeps_no_new_window_out(void **state)
{
    AUTO(store) store = open_store(*state, no_limits);
    append_count(store, MIDNIGHT_NS, NS_PER_S, "work", 1);
    run_sql(*state, "UPDATE blocks SET data = substr(data, 1, length(data) - 1) || 'x'");
    append_count(store, MIDNIGHT_NS + DAY_NS, NS_PER_S, "work", 2);
    append_count(store, MIDNIGHT_NS + 2 * DAY_NS, NS_PER_S, "work", 4);
    g_autoptr(GError) error = NULL;
    assert_null(store_query(*state, &(struct store_query){.to_unix_ns = INT64_MAX}, &error));
    assert_non_null(strstr(error->message, "damaged"));
    assert_int_equal(cpu_between(*state, MIDNIGHT_NS + HOUR_NS, INT64_MAX), 6);
}

static void nonsense_in_the_dictionary_is_an_error(void **state)
{
    static const char *const changes[] = {
        "UPDATE stacks SET data = x'ffffffffffffffffffffff01'",
        "UPDATE stacks SET data = x'81'",
        "UPDATE stacks SET data = x'7f'",
        "UPDATE frames SET data = x'0101010101010101010101'",
        "UPDATE frames SET data = x'000000000000007f00'",
        "UPDATE label_sets SET data = x'01'",
        "DELETE FROM strings",
        "UPDATE spans SET start_ns = -9223372036854775807",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
        directory_remove(state);
        directory_create(state);
        AUTO(store) store = open_store(*state, no_limits);
        append_count(store, MIDNIGHT_NS, NS_PER_S, "work", 1);
        run_sql(*state, changes[i]);
        run_sql(*state, "UPDATE stacks SET hash = hash_of(0, data)");
        run_sql(*state, "UPDATE label_sets SET hash = hash_of(1, data)");
        run_sql(*state, "UPDATE frames SET hash = hash_of(2, data)");
        g_autoptr(GError) error = NULL;
        assert_null(store_query(*state, &(struct store_query){.to_unix_ns = INT64_MAX}, &error));
        assert_non_null(strstr(error->message, "damaged"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DIRECTORY_TEST(every_part_of_a_sample_survives),
        DIRECTORY_TEST(a_stack_is_kept_once_across_restarts),
        DIRECTORY_TEST(any_range_equals_the_sum_of_its_windows),
        DIRECTORY_TEST(a_range_inside_a_window_gives_that_window),
        DIRECTORY_TEST(labels_and_events_narrow_a_query_and_its_timeline),
        DIRECTORY_TEST(the_default_event_has_samples),
        DIRECTORY_TEST(an_event_that_was_shed_for_a_while_has_its_own_length),
        DIRECTORY_TEST(a_store_has_one_writer_and_is_private),
        DIRECTORY_TEST(a_write_that_fails_leaves_nothing_and_the_next_succeeds),
        DIRECTORY_TEST(damage_is_named_and_keeps_no_new_window_out),
        DIRECTORY_TEST(nonsense_in_the_dictionary_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
