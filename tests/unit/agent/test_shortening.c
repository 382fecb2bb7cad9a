/* Profiles that are too large for one answer. */
#include "tests/unit/checks.h"

#include "agent/scrape/shortening.h"
#include "export/pprof.h"

static struct profile *create(void)
{
    struct profile *profile = profile_create();
    struct event cpu = event_describe("cpu");
    profile_add_event(profile, &cpu);
    profile_add_window(profile, (struct window){1000, 15});
    return profile;
}

static void add(struct profile *profile, const char *stack, const char *route, int64_t count)
{
    g_auto(GStrv) names = g_strsplit(stack, ";", -1);
    g_autofree frame_id *frames = g_new(frame_id, g_strv_length(names) + 1);
    size_t depth = 0;
    for (; names[depth]; depth++)
        frames[depth] = profile_add_named_frame(profile, names[depth], FRAME_NATIVE);
    label_set_id labels =
        profile_with_label(profile, profile_with_label(profile, 0, "service", "shop"), "route", route);
    profile_add_sample(profile, &(struct sample){.stack = profile_add_stack(profile, frames, depth),
                                                 .labels = labels,
                                                 .values = {count, 7 * count}});
}

static size_t total_at(GHashTable *totals, const char *path)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(totals, path));
}

/* The count of each node of the call tree, by its path. The root's is "". */
static GHashTable *add_up(const struct profile *profile)
{
    GHashTable *totals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    size_t count, depth;
    const struct sample *samples = profile_samples(profile, &count);
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        const frame_id *frames = profile_stack(profile, sample->stack, &depth);
        g_autoptr(GString) path = g_string_new(NULL);
        for (size_t i = 0; i <= depth; i++) {
            size_t total = total_at(totals, path->str) + (size_t)sample->values[MEASURE_COUNT];
            g_hash_table_insert(totals, g_strdup(path->str), GSIZE_TO_POINTER(total));
            if (i < depth)
                g_string_append_printf(path, ";%s",
                                       profile_string(profile, profile_frame(profile, frames[i])->name));
        }
    }
    return totals;
}

static size_t sample_count(const struct profile *profile)
{
    size_t count;
    profile_samples(profile, &count);
    return count;
}

static size_t encoded_bytes(const struct profile *profile)
{
    g_autoptr(GBytes) encoded = pprof_encode(profile, &(struct pprof_options){.uncompressed = true});
    return g_bytes_get_size(encoded);
}

static void check_tree(const struct profile *whole, const struct profile *shortened, int64_t shortened_count)
{
    g_autoptr(GHashTable) before = add_up(whole);
    g_autoptr(GHashTable) after = add_up(shortened);
    size_t in_others = 0, lightest_kept = SIZE_MAX;
    GHashTableIter nodes;
    void *path, *total;
    for (g_hash_table_iter_init(&nodes, after); g_hash_table_iter_next(&nodes, &path, &total);) {
        if (g_str_has_suffix(path, ";[other]")) {
            in_others += GPOINTER_TO_SIZE(total);
            continue;
        }
        assert_int_equal(GPOINTER_TO_SIZE(total), total_at(before, path));
        lightest_kept = MIN(lightest_kept, GPOINTER_TO_SIZE(total));
    }
    for (g_hash_table_iter_init(&nodes, before); g_hash_table_iter_next(&nodes, &path, &total);)
        assert_true(total_at(after, path) || GPOINTER_TO_SIZE(total) < 2 * lightest_kept);
    assert_int_equal(shortened_count, in_others);
    assert_int_equal(profile_total(shortened, 0, MEASURE_TIME), profile_total(whole, 0, MEASURE_TIME));
    assert_int_equal(profile_time_range(shortened).start_unix_ns, 1000);
    assert_int_equal(profile_time_range(shortened).duration_ns, 15);
}

static void every_frame_that_stays_keeps_its_total(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 40; round++) {
        AUTO(profile) whole = create();
        for (int i = 0; i < 200; i++) {
            g_autoptr(GString) stack = g_string_new(NULL);
            for (int depth = g_rand_int_range(random, 0, 9); depth; depth--)
                g_string_append_printf(stack, "%sf%d", stack->len ? ";" : "", g_rand_int_range(random, 0, 3));
            add(whole, stack->str, "/", i % 20 ? 1 : g_rand_int_range(random, 1, 100));
        }
        struct answer_limits limits = {sample_count(whole), encoded_bytes(whole)};
        int64_t count;
        assert_null(shorten_to_fit(whole, limits, &count));
        assert_int_equal(count, 0);
        size_t *tightened = round % 2 ? &limits.samples : &limits.bytes;
        *tightened = *tightened * (size_t)g_rand_int_range(random, 20, 100) / 100;
        AUTO(profile) shortened = shorten_to_fit(whole, limits, &count);
        assert_in_range(sample_count(shortened), 2, limits.samples);
        assert_in_range(encoded_bytes(shortened), 1, limits.bytes);
        check_tree(whole, shortened, count);
    }
}

static void a_profile_just_over_the_limit_loses_little(G_GNUC_UNUSED void **state)
{
    AUTO(profile) whole = create();
    for (int i = 0; i < 1010; i++) {
        g_autofree char *stack = g_strdup_printf("main;f%d", i);
        add(whole, stack, "/", 1);
    }
    int64_t count;
    AUTO(profile) shortened = shorten_to_fit(whole, (struct answer_limits){1000, SIZE_MAX}, &count);
    assert_in_range(count, 11, 50);
    check_tree(whole, shortened, count);
}

static void rare_labels_give_way_to_a_common_stack(G_GNUC_UNUSED void **state)
{
    AUTO(profile) whole = create();
    add(whole, "main;work", "/pay", 50);
    for (int i = 0; i < 100; i++) {
        g_autofree char *route = g_strdup_printf("/%d", i);
        add(whole, "main;work", route, 1);
    }
    int64_t count;
    AUTO(profile) shortened = shorten_to_fit(whole, (struct answer_limits){2, SIZE_MAX}, &count);
    assert_int_equal(count, 100);
    check_tree(whole, shortened, 0);
    size_t left;
    const struct sample *samples = profile_samples(shortened, &left);
    for (const struct sample *sample = samples; sample < samples + left; sample++) {
        const char *route = profile_label(shortened, sample->labels, "route");
        assert_string_equal(profile_label(shortened, sample->labels, "service"), "shop");
        assert_string_equal(route ? route : "", sample->values[MEASURE_COUNT] == 50 ? "/pay" : "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_frame_that_stays_keeps_its_total),
        cmocka_unit_test(a_profile_just_over_the_limit_loses_little),
        cmocka_unit_test(rare_labels_give_way_to_a_common_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
