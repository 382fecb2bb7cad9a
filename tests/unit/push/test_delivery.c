/* Delivery over a real store, with a directory as the destination. */
#include "tests/unit/checks.h"

#include <glib/gstdio.h>
#include <string.h>
#include <utime.h>

#include "base/clock.h"
#include "push/push.h"
#include "push/sink.h"

#define START_S INT64_C(1700000000)

struct scene {
    char *root;
    char *exports;
    int64_t export_retention_ns;
    struct file_layout layout;
    struct store *store;
};

static int set_up(void **state)
{
    struct scene *scene = g_new0(struct scene, 1);
    scene->root = g_dir_make_tmp("hearth-delivery-XXXXXX", NULL);
    scene->exports = g_build_filename(scene->root, "exports", NULL);
    *state = scene;
    return 0;
}

static int tear_down(void **state)
{
    struct scene *scene = *state;
    store_close(scene->store);
    g_spawn_sync(NULL, (char *[]){"rm", "-r", scene->root, NULL}, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL,
                 NULL, NULL, NULL);
    g_free(scene->exports);
    g_free(scene->root);
    g_free(scene);
    return 0;
}

static struct delivery *start(struct scene *scene, struct store_limits limits, int64_t export_max_bytes)
{
    g_autofree char *path = g_build_filename(scene->root, "store", NULL);
    store_close(scene->store);
    scene->store = store_open(path, &limits, NULL);
    assert_non_null(scene->store);
    struct delivery_settings settings = {.store = scene->store,
                                         .export_directory = scene->exports,
                                         .export_retention_ns = scene->export_retention_ns,
                                         .export_max_bytes = export_max_bytes,
                                         .export_layout = scene->layout};
    struct delivery *delivery = delivery_start(&settings, NULL);
    assert_non_null(delivery);
    return delivery;
}

/* Window `index` lasts a minute and has `stacks` stacks of its own, each seen index + 1 times. */
static void append(struct scene *scene, int index, int stacks, const char *event_name)
{
    AUTO(profile) profile = profile_create();
    struct event event = event_describe(event_name);
    profile_add_event(profile, &event);
    profile_add_window(profile, (struct window){(START_S + INT64_C(60) * index) * NS_PER_S, 60 * NS_PER_S});
    for (int i = 0; i < stacks; i++) {
        g_autofree char *name = g_strdup_printf("f%d_%d", index, i);
        frame_id frame = profile_add_named_frame(profile, name, FRAME_NATIVE);
        profile_add_sample(
            profile, &(struct sample){.stack = profile_add_stack(profile, &frame, 1), .values = {index + 1}});
    }
    assert_true(store_append(scene->store, profile, NULL));
    assert_true(store_trim(scene->store, NULL));
}

static int64_t figure(struct delivery *delivery, const char *name)
{
    g_autoptr(GString) text = g_string_new(NULL);
    delivery_append_metrics(delivery, text);
    g_autofree char *series = g_strdup_printf("\nhearth_push_%s{kind=\"directory\"", name);
    const char *line = strstr(text->str, series);
    assert_non_null(line);
    return g_ascii_strtoll(strstr(line, "} ") + 2, NULL, 10);
}

static void wait_until_sent(struct delivery *delivery)
{
    int64_t deadline_ns = clock_monotonic_ns() + 120 * NS_PER_S;
    while (figure(delivery, "unsent_windows")) {
        assert_true(clock_monotonic_ns() < deadline_ns);
        g_usleep(2000);
    }
}

static int count_files(const struct scene *scene)
{
    g_autoptr(GDir) directory = g_dir_open(scene->exports, 0, NULL);
    int count = 0;
    while (g_dir_read_name(directory))
        count++;
    return count;
}

static void assert_file(const struct scene *scene, const char *name, const char *expected)
{
    g_autofree char *path = g_build_filename(scene->exports, name, NULL), *text = NULL;
    assert_true(g_file_get_contents(path, &text, NULL, NULL));
    assert_string_equal(text, expected);
}

/* A file in the directory's place makes every try fail. */
static void block(const struct scene *scene)
{
    assert_int_equal(g_rmdir(scene->exports), 0);
    assert_true(g_file_set_contents(scene->exports, "", 0, NULL));
}

/* A window in which the process `java` has n + 1 samples for the nth service. */
static void append_services(struct scene *scene, char *const *services, size_t count)
{
    AUTO(profile) profile = profile_create();
    struct event event = event_describe("cpu");
    profile_add_event(profile, &event);
    profile_add_window(profile, (struct window){START_S * NS_PER_S, 60 * NS_PER_S});
    frame_id frame = profile_add_named_frame(profile, "main", FRAME_NATIVE);
    label_set_id java = profile_with_label(profile, 0, LABEL_PROCESS, "java");
    for (size_t i = 0; i < count; i++)
        profile_add_sample(
            profile, &(struct sample){.stack = profile_add_stack(profile, &frame, 1),
                                      .labels = profile_with_label(profile, java, "service", services[i]),
                                      .values = {(int64_t)i + 1}});
    assert_true(store_append(scene->store, profile, NULL));
}

static void export_services(struct scene *scene, char *const *services, size_t count, int64_t max_bytes)
{
    AUTO(delivery) delivery = start(scene, (struct store_limits){0}, max_bytes);
    append_services(scene, services, count);
    wait_until_sent(delivery);
}

static void chosen_labels_lead_each_stack(void **state)
{
    struct scene *scene = *state;
    scene->layout.lead_keys = (char *[]){"service", NULL};
    export_services(scene, (char *[]){"a;b\nc", "shop", ""}, 3, 0);
    assert_file(scene, "20231114T221320Z-000001.cpu.folded",
                "[no service];java;main 3\na:b\\x0ac;java;main 1\nshop;java;main 2\n");
    scene->layout.lead_keys = (char *[]){"process", "service", NULL};
    export_services(scene, (char *[]){"shop"}, 1, 0);
    assert_file(scene, "20231114T221320Z-000002.cpu.folded", "java;shop;main 1\n");
}

static void any_value_makes_a_safe_name_that_a_later_run_removes(void **state)
{
    struct scene *scene = *state;
    g_autofree char *long_one = g_strnfill(1000, '/'), *longer = g_strnfill(1001, '/');
    char *services[] = {"shop.jar", "../../x", "a b\n\xc3\xa9", "a%20b,k=v", "", long_one, longer};
    scene->layout.split_keys = (char *[]){"service", "process", NULL};
    export_services(scene, services, G_N_ELEMENTS(services), 0);
    assert_int_equal(count_files(scene), G_N_ELEMENTS(services));
    const char *const spelled[] = {"shop.jar", "..%2F..%2Fx", "a%20b%0A%C3%A9", "a%2520b%2Ck%3Dv", ""};
    for (size_t i = 0; i < G_N_ELEMENTS(spelled); i++) {
        g_autofree char *name =
            g_strdup_printf("20231114T221320Z-000001.cpu.service=%s,process=java.folded", spelled[i]);
        g_autofree char *text = g_strdup_printf("java;main %zu\n", i + 1);
        assert_file(scene, name, text);
    }
    g_autofree char *users =
        g_build_filename(scene->exports, "20231114T221320Z-000001.cpu.mine.folded", NULL);
    assert_true(g_file_set_contents(users, "", 0, NULL));
    /* Room for the bytes of them all, but not for a block each. */
    scene->layout.split_keys = NULL;
    export_services(scene, services, 1, 1000);
    assert_int_equal(count_files(scene), 2);
    assert_true(g_file_test(users, G_FILE_TEST_EXISTS));
}

static void the_lightest_of_many_values_share_a_file(void **state)
{
    struct scene *scene = *state;
    g_autoptr(GPtrArray) services = g_ptr_array_new_with_free_func(g_free);
    for (int i = 0; i < MOST_SPLIT_FILES + 3; i++)
        g_ptr_array_add(services, g_strdup_printf("s%d", i));
    scene->layout.split_keys = (char *[]){"service", NULL};
    export_services(scene, (char **)services->pdata, services->len, 0);
    assert_int_equal(count_files(scene), MOST_SPLIT_FILES);
    assert_file(scene, "20231114T221320Z-000001.cpu.service=s4.folded", "java;main 5\n");
    assert_file(scene, "20231114T221320Z-000001.cpu.service=%5Bother%5D.folded", "java;main 10\n");
}

static void each_window_is_delivered_once_across_restarts(void **state)
{
    struct scene *scene = *state;
    struct delivery *delivery = start(scene, (struct store_limits){0}, 0);
    append(scene, 0, 1, "cpu");
    append(scene, 1, 0, "cpu");
    append(scene, 2, 1, "faults");
    wait_until_sent(delivery);
    assert_int_equal(figure(delivery, "sent_windows_total"), 2);
    delivery_stop(delivery);

    delivery = start(scene, (struct store_limits){0}, 0);
    append(scene, 3, 1, "uprobe:/bin/../x:f");
    wait_until_sent(delivery);
    assert_int_equal(figure(delivery, "sent_windows_total"), 1);
    delivery_stop(delivery);
    assert_int_equal(count_files(scene), 3);
    assert_file(scene, "20231114T221320Z-000001.cpu.folded", "f0_0 1\n");
    assert_file(scene, "20231114T221520Z-000003.faults.folded", "f2_0 3\n");
}

static void unsent_windows_are_not_rolled_up(void **state)
{
    struct scene *scene = *state;
    struct delivery *delivery = start(scene, (struct store_limits){.detail_ns = 60 * NS_PER_S}, 0);
    block(scene);
    for (int index = 0; index < 40; index++)
        append(scene, index, 1, "cpu");
    assert_int_equal(figure(delivery, "unsent_windows"), 40);
    assert_int_equal(g_unlink(scene->exports), 0);
    wait_until_sent(delivery);
    assert_int_equal(figure(delivery, "evicted_windows_total"), 0);
    delivery_stop(delivery);
    assert_int_equal(count_files(scene), 40);
}

static void evicted_windows_are_counted(void **state)
{
    struct scene *scene = *state;
    struct delivery *delivery = start(scene, (struct store_limits){.max_bytes = 256 << 10}, 0);
    block(scene);
    for (int index = 0; index < 40; index++)
        append(scene, index, 300, "cpu");
    assert_int_equal(g_unlink(scene->exports), 0);
    wait_until_sent(delivery);
    int64_t evicted = figure(delivery, "evicted_windows_total");
    assert_in_range(evicted, 1, 39);
    assert_int_equal(figure(delivery, "sent_windows_total"), 40 - evicted);
    delivery_stop(delivery);
    assert_int_equal(count_files(scene), 40 - evicted);
}

static void leave_old_file(const struct scene *scene, const char *name)
{
    g_autofree char *path = g_build_filename(scene->exports, name, NULL);
    assert_true(g_file_set_contents(path, "old", -1, NULL));
    assert_int_equal(g_utime(path, &(struct utimbuf){.modtime = time(NULL) - 7200}), 0);
}

static void rotation_removes_only_its_own_oldest_files(void **state)
{
    struct scene *scene = *state;
    assert_int_equal(g_mkdir(scene->exports, 0700), 0);
    leave_old_file(scene, "20200101T000000Z-000001.cpu.folded");
    leave_old_file(scene, ".hearth-Ab12Cd");
    leave_old_file(scene, "mine.folded");
    scene->export_retention_ns = 3600 * NS_PER_S;
    struct delivery *delivery = start(scene, (struct store_limits){0}, 3 * strlen("f0_0 1\n"));
    append(scene, 0, 1, "cpu");
    wait_until_sent(delivery);
    assert_int_equal(count_files(scene), 2);
    for (int index = 1; index < 6; index++)
        append(scene, index, 1, "cpu");
    wait_until_sent(delivery);
    assert_int_equal(count_files(scene), 4);
    assert_file(scene, "mine.folded", "old");
    assert_file(scene, "20231114T221620Z-000004.cpu.folded", "f3_0 4\n");

    /* The newest window stays although it alone is over the limit. */
    append(scene, 6, 10, "cpu");
    wait_until_sent(delivery);
    delivery_stop(delivery);
    assert_int_equal(count_files(scene), 2);
}

static void old_files_expire_unless_the_retention_is_zero(void **state)
{
    struct scene *scene = *state;
    assert_int_equal(g_mkdir(scene->exports, 0700), 0);
    leave_old_file(scene, "20200101T000000Z-000001.cpu.folded");
    for (int index = 0; index < 2; index++) {
        scene->export_retention_ns = index * (3600 * NS_PER_S);
        struct delivery *delivery = start(scene, (struct store_limits){0}, 0);
        append(scene, index, 1, "cpu");
        wait_until_sent(delivery);
        delivery_stop(delivery);
        /* The old file and the first window; then the two windows. */
        assert_int_equal(count_files(scene), 2);
    }
}

static void pauses_double_with_jitter_up_to_a_minute(G_GNUC_UNUSED void **state)
{
    g_random_set_seed(1);
    int64_t ceiling_ns = 500 * NS_PER_MS;
    for (unsigned failures = 1; failures < 80; failures++) {
        int64_t pause_ns = attempt_pause_ns(&(struct attempt){0}, failures);
        assert_in_range(pause_ns, ceiling_ns / 2, ceiling_ns);
        assert_int_not_equal(pause_ns, attempt_pause_ns(&(struct attempt){0}, failures));
        assert_true(attempt_pause_ns(&(struct attempt){.retry_after_ns = 300 * NS_PER_S}, failures) >=
                    300 * NS_PER_S);
        ceiling_ns = MIN(2 * ceiling_ns, 60 * NS_PER_S);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_window_is_delivered_once_across_restarts, set_up, tear_down),
        cmocka_unit_test_setup_teardown(old_files_expire_unless_the_retention_is_zero, set_up, tear_down),
        cmocka_unit_test_setup_teardown(unsent_windows_are_not_rolled_up, set_up, tear_down),
        cmocka_unit_test_setup_teardown(evicted_windows_are_counted, set_up, tear_down),
        cmocka_unit_test_setup_teardown(rotation_removes_only_its_own_oldest_files, set_up, tear_down),
        cmocka_unit_test_setup_teardown(chosen_labels_lead_each_stack, set_up, tear_down),
        cmocka_unit_test_setup_teardown(any_value_makes_a_safe_name_that_a_later_run_removes, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_lightest_of_many_values_share_a_file, set_up, tear_down),
        cmocka_unit_test(pauses_double_with_jitter_up_to_a_minute),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
