/* What a query and a sum may take of the agent's memory. */
#include "tests/unit/store/fixture.h"

#include <zstd.h>

#include "store/block.h"

#define MIB ((size_t)1 << 20)

static const struct store_limits no_limits = {0};

/* Makes the cpu block of a window this large once decompressed, with rows that are all zero. */
static void inflate_block(const char *directory, int window, size_t plain_bytes)
{
    struct event cpu = event_describe("cpu");
    g_autoptr(GString) plain = block_writer_start(&cpu).bytes;
    size_t header_bytes = plain->len, row_bytes = plain_bytes / 5 * 5;
    memset(g_string_set_size(plain, header_bytes + row_bytes)->str + header_bytes, 0, row_bytes);
    g_autofree uint8_t *packed = g_malloc(MIB);
    size_t size = ZSTD_compress(packed, MIB, plain->str, plain->len, 1);
    assert_false(ZSTD_isError(size));
    g_autoptr(GString) sql = g_string_new("UPDATE blocks SET data = x'");
    for (size_t i = 0; i < size; i++)
        g_string_append_printf(sql, "%02x", packed[i]);
    g_string_append_printf(
        sql, "' WHERE event = 'cpu' AND span = (SELECT id FROM spans WHERE level = 0 AND first_window = %d)",
        window);
    run_sql(directory, sql->str);
}

static void assert_too_large(const struct profile *answer, GError **error)
{
    assert_null(answer);
    assert_true(g_error_matches(*error, HEARTH_ERROR, HEARTH_ERROR_USAGE));
    assert_non_null(strstr((*error)->message, "too large"));
    g_clear_error(error);
}

static void decompressed_blocks_count_towards_a_querys_limit(void **state)
{
    AUTO(store) store = open_store(*state, no_limits);
    for (int i = 0; i < 5; i++)
        append_count(store, MIDNIGHT_NS + i * NS_PER_S, NS_PER_S, "work", 7);
    for (int window = 1; window <= 4; window++)
        inflate_block(*state, window, MIB / 2);
    g_autoptr(GPtrArray) where = g_ptr_array_new();
    g_ptr_array_add(where, "process=app");
    struct store_query query = {INT64_MIN, INT64_MAX, .where = where, .max_memory_bytes = 3 * MIB};
    GError *error = NULL;
    AUTO(profile) sum = store_query(*state, &query, NULL);
    assert_int_equal(profile_total(sum, 0, MEASURE_COUNT), 7);

    /* Timelines and labels need only one block at a time. */
    query.max_memory_bytes = 2 * MIB;
    assert_too_large(store_query(*state, &query, &error), &error);
    AUTO(profile) timeline = store_query_timeline(*state, &query, 10, NULL);
    assert_int_equal(profile_total(timeline, 0, MEASURE_COUNT), 7);
    AUTO(profile) labels = store_query_labels(*state, &query, NULL);
    assert_string_equal(profile_label(labels, 1, LABEL_PROCESS), "app");

    query.max_memory_bytes = MIB / 2;
    assert_too_large(store_query_timeline(*state, &query, 10, &error), &error);
    assert_too_large(store_query_labels(*state, &query, &error), &error);
}

/* With less room, fewer stacks are read ahead. */
static void under_any_limit_an_answer_is_whole_or_refused(void **state)
{
    enum {
        STACKS = 5000
    };
    AUTO(store) store = open_store(*state, no_limits);
    AUTO(profile) window = window_create(MIDNIGHT_NS, NS_PER_S);
    for (int i = 1; i <= STACKS; i++) {
        g_autofree char *leaf = g_strdup_printf("%d", i);
        window_add(window, "cpu", i % 3 ? "a" : "b", leaf, i);
    }
    append_window(store, window);
    int answers = 0, refusals = 0;
    for (size_t limit = MIB / 16; limit < 16 * MIB; limit += limit / 2) {
        GError *error = NULL;
        struct store_query query = {INT64_MIN, INT64_MAX, .max_memory_bytes = limit};
        AUTO(profile) sum = store_query(*state, &query, &error);
        answers += sum != NULL;
        refusals += !sum;
        if (!sum) {
            assert_too_large(sum, &error);
            continue;
        }
        assert_true(profile_memory_bytes(sum) < limit);
        size_t count, depth;
        const struct sample *samples = profile_samples(sum, &count);
        assert_int_equal(count, STACKS);
        for (size_t i = 0; i < count; i++) {
            const struct frame *leaf = profile_frame(sum, profile_stack(sum, samples[i].stack, &depth)[1]);
            assert_int_equal(g_ascii_strtoll(profile_string(sum, leaf->name), NULL, 10),
                             samples[i].values[MEASURE_COUNT]);
        }
    }
    assert_true(answers > 0 && refusals > 0);
}

static void a_sum_that_is_too_large_is_left_out_and_nothing_is_lost(void **state)
{
    AUTO(store) store = open_store(*state, (struct store_limits){.detail_ns = 1});
    append_count(store, MIDNIGHT_NS, NS_PER_S, "work", 1);
    append_count(store, MIDNIGHT_NS + NS_PER_S, NS_PER_S, "work", 2);
    inflate_block(*state, 1, 65 * MIB);
    append_count(store, MIDNIGHT_NS + 5 * MINUTE_NS, NS_PER_S, "work", 4);
    assert_int_equal(run_sql(*state, "SELECT count(*) FROM spans WHERE level > 0"), 0);

    /* The next five minutes are added up and rolled up as usual, but not the hour that holds both. */
    append_count(store, MIDNIGHT_NS + HOUR_NS, NS_PER_S, "work", 8);
    assert_int_equal(run_sql(*state, "SELECT group_concat(level || first_window, '') = '01021304' FROM"
                                     " (SELECT * FROM spans ORDER BY first_window)"),
                     1);
    assert_int_equal(run_sql(*state, "SELECT count(*) FROM blocks WHERE span NOT IN (SELECT id FROM spans)"),
                     0);
    assert_int_equal(cpu_between(*state, MIDNIGHT_NS + NS_PER_S, INT64_MAX), 2 + 4 + 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DIRECTORY_TEST(decompressed_blocks_count_towards_a_querys_limit),
        DIRECTORY_TEST(under_any_limit_an_answer_is_whole_or_refused),
        DIRECTORY_TEST(a_sum_that_is_too_large_is_left_out_and_nothing_is_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
