/* What waits for the disk, and for a place to work in. */
#include "tests/unit/checks.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>

#include "agent/http/work_slots.h"
#include "agent/writer.h"
#include "store/query.h"
#include "tests/unit/directory.h"

enum {
    WINDOWS = 40,
    WINDOW_BYTES = 1 << 20,
};

/* Its count is its own bit, so that a sum tells which windows it has. */
static struct profile *large_window(int number)
{
    struct profile *window = profile_create();
    struct event cpu = event_describe("cpu");
    profile_add_event(window, &cpu);
    profile_add_window(window, (struct window){number, 1});
    profile_add_sample(window, &(struct sample){.values = {INT64_C(1) << number}});
    g_autofree char *ballast = g_strnfill(WINDOW_BYTES, 'x');
    profile_intern(window, ballast);
    return window;
}

static int64_t read_metric(struct metrics *metrics, const char *name)
{
    g_autoptr(GString) text = g_string_new(NULL);
    metrics_append(metrics, &(struct metrics_readings){.memory = &(struct memory_budget){0}}, text);
    g_autofree char *start = g_strdup_printf("\n%s ", name);
    return g_ascii_strtoll(strstr(text->str, start) + strlen(start), NULL, 10);
}

static void windows_that_cannot_wait_are_dropped_and_counted(void **state)
{
    AUTO(agent_settings) settings = agent_settings_create();
    struct metrics *metrics = metrics_create(settings, (const char *[]){"cpu", NULL});
    AUTO(store) store = store_open(*state, &(struct store_limits){0}, NULL);
    struct health *health = health_create(1);
    struct memory_pool pool = {.limit_bytes = 16 << 20};
    struct writer *writer = writer_start(store, NULL, metrics, health, &pool);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, usual.rlim_max});
    for (int number = 0; number < WINDOWS; number++)
        writer_add(writer, large_window(number));
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_true(writer_stop(writer, NULL));

    int64_t stored = read_metric(metrics, "hearth_store_windows_total");
    assert_in_range(stored, 14, 17);
    assert_int_equal(read_metric(metrics, "hearth_store_dropped_windows_total"), WINDOWS - stored);
    AUTO(profile) sum = store_query(*state, &(struct store_query){.to_unix_ns = INT64_MAX}, NULL);
    int64_t windows = profile_total(sum, 0, MEASURE_COUNT);
    assert_int_equal(__builtin_popcountll(windows), stored);
    assert_int_equal(windows >> (WINDOWS - 14), (1 << 14) - 1);
    health_destroy(health);
    metrics_destroy(metrics);
}

struct crowd {
    struct work_slots *slots;
    atomic_int inside, too_many, served;
};

static void *work(void *data)
{
    struct crowd *crowd = data;
    while (!work_slots_enter(crowd->slots))
        continue;
    crowd->too_many += ++crowd->inside > 2;
    g_usleep(20000);
    crowd->inside--;
    crowd->served += getpriority(PRIO_PROCESS, 0) >= 10;
    work_slots_leave(crowd->slots);
    return NULL;
}

static void queries_take_turns_two_at_a_time_at_a_low_priority(void **state G_GNUC_UNUSED)
{
    struct crowd crowd = {.slots = work_slots_create(true)};
    GThread *threads[8];
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        threads[i] = g_thread_new(NULL, work, &crowd);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        g_thread_join(threads[i]);
    assert_int_equal(crowd.too_many, 0);
    assert_int_equal(crowd.served, G_N_ELEMENTS(threads));
    work_slots_destroy(crowd.slots);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DIRECTORY_TEST(windows_that_cannot_wait_are_dropped_and_counted),
        cmocka_unit_test(queries_take_turns_two_at_a_time_at_a_low_priority),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
