/* What waits for scrapers, over more services and more time than a live test has. */
#include "tests/unit/checks.h"

#include <glib/gstdio.h>
#include <string.h>

#include "agent/scrape/restart.h"

struct bench {
    GPtrArray *labels;
    struct scrapes *scrapes;
    struct profile *slice;
    int64_t now_ns;
    char *directory, *file;
};

static int create(void **state)
{
    struct bench *bench = *state = g_new0(struct bench, 1);
    bench->labels = g_ptr_array_new();
    bench->now_ns = 1000 * NS_PER_S;
    bench->scrapes = scrapes_create(bench->labels, MOST_WAITING_BYTES, bench->now_ns);
    bench->slice = profile_create();
    bench->directory = g_dir_make_tmp("hearth-scrapes-XXXXXX", NULL);
    bench->file = g_build_filename(bench->directory, SCRAPES_FILE, NULL);
    return 0;
}

static int destroy(void **state)
{
    g_autofree struct bench *bench = *state;
    scrapes_destroy(bench->scrapes);
    profile_destroy(bench->slice);
    g_ptr_array_unref(bench->labels);
    g_unlink(bench->file);
    int status = g_rmdir(bench->directory);
    g_free(bench->file);
    g_free(bench->directory);
    return status;
}

static void run_in(struct bench *bench, const char *service, const char *namespace, int64_t samples)
{
    struct profile *slice = bench->slice;
    label_set_id labels =
        profile_with_label(slice, profile_with_label(slice, 0, "service", service), "namespace", namespace);
    frame_id frame = profile_add_named_frame(slice, "work", FRAME_NATIVE);
    for (const char *const *name = (const char *const[]){"offcpu", "cpu", NULL}; *name; name++) {
        struct event event = event_describe(*name);
        profile_add_sample(slice, &(struct sample){profile_add_event(slice, &event),
                                                   profile_add_stack(slice, &frame, 1),
                                                   labels,
                                                   0,
                                                   {samples, samples * NS_PER_MS}});
    }
}

static void run(struct bench *bench, const char *service, int64_t samples)
{
    run_in(bench, service, "", samples);
}

static void cut(struct bench *bench, int64_t seconds)
{
    bench->now_ns += seconds * NS_PER_S;
    scrapes_add_slice(bench->scrapes, bench->slice, bench->now_ns);
    profile_destroy(bench->slice);
    bench->slice = profile_create();
}

static int64_t take_in(struct bench *bench, const char *scraper, const char *service, const char *namespace)
{
    AUTO(profile) profile = scrapes_take(bench->scrapes, scraper, service, namespace, bench->now_ns, NULL);
    assert_non_null(profile);
    return profile_total(profile, 0, MEASURE_COUNT);
}

static int64_t take(struct bench *bench, const char *scraper, const char *service)
{
    return take_in(bench, scraper, service, "");
}

static void note_service(const struct scrape_target *target, void *services)
{
    g_ptr_array_add(services, g_strdup(target->service));
}

static GPtrArray *list(struct bench *bench)
{
    GPtrArray *services = g_ptr_array_new_with_free_func(g_free);
    scrapes_visit_targets(bench->scrapes, note_service, services);
    return services;
}

static bool is_listed(struct bench *bench, const char *service)
{
    g_autoptr(GPtrArray) services = list(bench);
    return g_ptr_array_find_with_equal_func(services, service, g_str_equal, NULL);
}

static int64_t take_all(struct bench *bench, const char *scraper)
{
    g_autoptr(GPtrArray) services = list(bench);
    assert_true(services->len <= MOST_TARGETS);
    int64_t total = 0;
    for (guint i = 0; i < services->len; i++)
        total += take(bench, scraper, services->pdata[i]);
    return total;
}

static int64_t figure(struct bench *bench, const char *name)
{
    g_autoptr(GString) text = g_string_new(NULL);
    scrapes_append_metrics(bench->scrapes, text);
    g_autofree char *start = g_strdup_printf("\nhearth_%s ", name);
    return g_ascii_strtoll(strstr(text->str, start) + strlen(start), NULL, 10);
}

static int64_t dropped(struct bench *bench)
{
    return figure(bench, "scrape_dropped_samples_total");
}

/* Without scrapes_save, the last run ends as in a crash. */
static void start_again(struct bench *bench, int64_t seconds)
{
    scrapes_destroy(bench->scrapes);
    bench->now_ns += seconds * NS_PER_S;
    bench->scrapes = scrapes_create(bench->labels, MOST_WAITING_BYTES, bench->now_ns);
    scrapes_restore(bench->scrapes, bench->directory);
}

static void a_storm_of_names_loses_nothing_and_displaces_no_busy_service(void **state)
{
    struct bench *bench = *state;
    int64_t made = take(bench, "quick", SERVICE_OF_OTHERS) + take(bench, "slow", SERVICE_OF_OTHERS);
    int64_t quick = 0, of_shop = 0;
    for (int round = 0; round < 30; round++) {
        for (int i = 0; i < 200; i++) {
            g_autofree char *name = g_strdup_printf("job-%d-%d", round, i);
            run(bench, name, 1 + i % 3);
            made += 1 + i % 3;
        }
        if (round >= 10)
            run(bench, "shop", 20);
        cut(bench, 5);
        of_shop += take(bench, "quick", "shop");
        quick += round % 3 == 2 ? take_all(bench, "quick") : 0;
    }
    assert_int_equal(of_shop, 400);
    assert_int_equal(quick, made);
    assert_false(is_listed(bench, "job-0-2"));
    assert_int_equal(take(bench, "slow", "shop"), 400);
    assert_int_equal(take_all(bench, "slow"), made);
    assert_int_equal(dropped(bench), 0);
}

static void a_service_is_kept_until_it_is_discovered_and_apart_by_namespace(void **state)
{
    struct bench *bench = *state;
    run(bench, "shop", 100);
    cut(bench, 5);
    assert_true(scrapes_expect(bench->scrapes, "alloy", bench->now_ns, NULL));
    for (int i = 0; i < 20; i++) {
        run_in(bench, "shop", "live", 3);
        run_in(bench, "shop", "staging", 1);
        cut(bench, 5);
    }
    assert_int_equal(take_in(bench, "alloy", "shop", "live"), 60);
    assert_int_equal(take_in(bench, "alloy", "shop", "staging"), 20);
    assert_int_equal(take_in(bench, "alloy", "shop", "live") + take(bench, "alloy", "shop"), 0);
    assert_int_equal(take_in(bench, "newcomer", "shop", "live"), 0);
}

static void the_kernel_s_workers_share_a_target(void **state)
{
    struct bench *bench = *state;
    take_all(bench, "parca");
    run(bench, "kworker/0:1", 1);
    run(bench, "kworker/u8:2", 2);
    run(bench, "kworker", 4);
    cut(bench, 5);
    g_autoptr(GPtrArray) services = list(bench);
    assert_int_equal(services->len, 2);
    assert_int_equal(take(bench, "parca", "kworker"), 7);
}

static void the_agent_s_own_service_label_holds(void **state)
{
    struct bench *bench = *state;
    g_ptr_array_add(bench->labels, "service=all");
    g_ptr_array_add(bench->labels, "services=no");
    take_all(bench, "parca");
    run(bench, "shop", 2);
    run(bench, "cart", 3);
    cut(bench, 5);
    assert_int_equal(take(bench, "parca", "all"), 5);
}

static void what_is_never_fetched_expires_and_is_counted(void **state)
{
    struct bench *bench = *state;
    take_all(bench, "parca");
    take_all(bench, "gone");
    run(bench, "once", 7);
    for (int minute = 0; minute < 17; minute++) {
        run(bench, "shop", minute == 0);
        cut(bench, 60);
        assert_int_equal(take(bench, "parca", "shop") + take(bench, "parca", SERVICE_OF_OTHERS), minute == 0);
        assert_int_equal(is_listed(bench, "once"), minute <= 15);
    }
    assert_int_equal(dropped(bench), 7 + 7 + 1);
    assert_int_not_equal(scrapes_deadline_ns(bench->scrapes), INT64_MAX);
    cut(bench, 1000);
    assert_int_equal(scrapes_deadline_ns(bench->scrapes), INT64_MAX);
}

static void only_a_silent_scraper_gives_way(void **state)
{
    struct bench *bench = *state;
    for (char name[] = "a"; *name < 'a' + MOST_SCRAPERS; ++*name)
        take_all(bench, name);
    assert_false(scrapes_expect(bench->scrapes, "late", bench->now_ns, NULL));
    run(bench, "shop", 4);
    cut(bench, 61);
    take(bench, "a", SERVICE_OF_OTHERS);
    assert_int_equal(take(bench, "late", "shop"), 0);
    assert_int_equal(take(bench, "a", "shop"), 4);
    assert_int_equal(dropped(bench), 4);
}

static void a_scraper_that_is_down_costs_the_others_nothing(void **state)
{
    struct bench *bench = *state;
    scrapes_destroy(bench->scrapes);
    bench->scrapes = scrapes_create(bench->labels, 1 << 20, bench->now_ns);
    take_all(bench, "up");
    take_all(bench, "down");
    for (int i = 0; i < 60; i++) {
        g_autofree char *padding = g_strnfill(50000 + i, 'x');
        run(bench, "shop", 1);
        size_t count;
        struct sample sample = profile_samples(bench->slice, &count)[1];
        sample.labels = profile_with_label(bench->slice, sample.labels, "padding", padding);
        profile_add_sample(bench->slice, &sample);
        cut(bench, 1);
        assert_int_equal(take(bench, "up", "shop"), 2);
    }
    assert_true(dropped(bench) >= 80);
    assert_int_equal(take(bench, "down", "shop") + dropped(bench), 120);
}

static void an_answer_that_was_not_sent_comes_with_the_next(void **state)
{
    struct bench *bench = *state;
    take_all(bench, "parca");
    run(bench, "shop", 2);
    cut(bench, 5);
    AUTO(profile) unsent = scrapes_take(bench->scrapes, "parca", "shop", "", bench->now_ns, NULL);
    run(bench, "shop", 3);
    cut(bench, 5);
    scrapes_give_back(bench->scrapes, "parca", "shop", "", unsent, bench->now_ns);
    AUTO(profile) next = scrapes_take(bench->scrapes, "parca", "shop", "", bench->now_ns, NULL);
    assert_int_equal(profile_total(next, 0, MEASURE_COUNT), 5);
    assert_int_equal(profile_time_range(next).duration_ns, 10 * NS_PER_S);
}

#define ODD_SCRAPER "::1 Parca/\xff"

static void leave_samples(struct bench *bench)
{
    start_again(bench, 0);
    take_all(bench, "alloy");
    take_all(bench, ODD_SCRAPER);
    run_in(bench, "shop", "live", 2);
    run(bench, "cart", 5);
    cut(bench, 5);
    assert_int_equal(take_in(bench, "alloy", "shop", "live"), 2);
    scrapes_save(bench->scrapes);
}

static void each_scraper_gets_the_rest_after_restarts(void **state)
{
    struct bench *bench = *state;
    leave_samples(bench);
    start_again(bench, 10);
    scrapes_save(bench->scrapes);
    start_again(bench, 10);
    assert_true(is_listed(bench, "cart"));
    run_in(bench, "shop", "live", 30);
    run(bench, "mail", 1);
    cut(bench, 5);
    assert_int_equal(take_in(bench, "alloy", "shop", "live"), 30);
    assert_int_equal(take_in(bench, ODD_SCRAPER, "shop", "live"), 32);
    assert_int_equal(take(bench, "alloy", "cart"), 5);
    assert_int_equal(take_all(bench, "alloy"), 1);
    assert_int_equal(dropped(bench) + figure(bench, "scrape_interruptions_total"), 0);
}

static void a_crash_is_counted_and_repeats_no_sample(void **state)
{
    struct bench *bench = *state;
    leave_samples(bench);
    start_again(bench, 10);
    assert_int_equal(take(bench, "alloy", "cart"), 5);
    start_again(bench, 10);
    assert_int_equal(figure(bench, "scrape_interruptions_total"), 1);
    run(bench, "cart", 1);
    cut(bench, 5);
    assert_int_equal(take_all(bench, "alloy"), 1);
}

static void what_expires_while_the_agent_is_down_is_counted(void **state)
{
    struct bench *bench = *state;
    leave_samples(bench);
    start_again(bench, 1000);
    assert_int_equal(take_all(bench, "alloy"), 0);
    assert_int_equal(dropped(bench), 5 + 5 + 2);
    cut(bench, 1000);
    scrapes_save(bench->scrapes);
    assert_false(g_file_test(bench->file, G_FILE_TEST_EXISTS));
}

static void a_file_that_is_cut_short_is_counted(void **state)
{
    struct bench *bench = *state;
    leave_samples(bench);
    g_autofree char *whole = NULL;
    gsize size;
    assert_true(g_file_get_contents(bench->file, &whole, &size, NULL));
    for (size_t at = 0; at < size; at += size / 12) {
        assert_true(g_file_set_contents(bench->file, whole, (gssize)at, NULL));
        start_again(bench, 0);
        assert_int_equal(figure(bench, "scrape_interruptions_total"), 1);
        assert_int_equal(take(bench, "alloy", "cart") % 5, 0);
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, create, destroy)
    const struct CMUnitTest tests[] = {
        TEST(a_storm_of_names_loses_nothing_and_displaces_no_busy_service),
        TEST(a_service_is_kept_until_it_is_discovered_and_apart_by_namespace),
        TEST(the_kernel_s_workers_share_a_target),
        TEST(the_agent_s_own_service_label_holds),
        TEST(what_is_never_fetched_expires_and_is_counted),
        TEST(only_a_silent_scraper_gives_way),
        TEST(a_scraper_that_is_down_costs_the_others_nothing),
        TEST(an_answer_that_was_not_sent_comes_with_the_next),
        TEST(each_scraper_gets_the_rest_after_restarts),
        TEST(a_crash_is_counted_and_repeats_no_sample),
        TEST(what_expires_while_the_agent_is_down_is_counted),
        TEST(a_file_that_is_cut_short_is_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
