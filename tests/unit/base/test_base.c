/* Units as people write them, printable text, the reader's bounds, and files that appear whole. */
#include "tests/unit/checks.h"

#include <glib/gstdio.h>

#include "base/atomic_file.h"
#include "base/clock.h"
#include "base/interner.h"
#include "base/reader.h"
#include "base/text.h"
#include "base/units.h"

static void durations_sizes_and_times_are_read_exactly(void **state G_GNUC_UNUSED)
{
    int64_t value = 0;
    assert_true(parse_duration("500ms", &value, NULL) && value == 500000000);
    assert_true(parse_duration("1.5", &value, NULL) && value == 1500000000);
    assert_true(parse_duration("2h", &value, NULL) && value == 7200 * NS_PER_S);
    assert_true(parse_size("1.5GiB", &value, NULL) && value == 1610612736);
    assert_true(parse_time("-15m", 1000 * NS_PER_S, &value, NULL) && value == 100 * NS_PER_S);
    assert_true(parse_time("1700000000.25", 0, &value, NULL) && value == 1700000000250000000);
    assert_true(parse_time("2023-11-14T23:13:20+01:00", 0, &value, NULL) && value == 1700000000 * NS_PER_S);
    g_setenv("TZ", "CET-1", TRUE);
    assert_true(parse_time("2023-11-14 23:13:20", 0, &value, NULL) && value == 1700000000 * NS_PER_S);
    assert_true(parse_time("2023-11-14 23:13", 0, &value, NULL) && value == 1699999980 * NS_PER_S);
    assert_true(parse_time("2023-11-14", 0, &value, NULL) && value == 1699916400 * NS_PER_S);
    assert_false(parse_time("2023-13-14", 0, &value, NULL));
}

static void a_bad_duration_is_a_usage_error_that_quotes_it(void **state G_GNUC_UNUSED)
{
    static const char *const bad[] = {"", "s", "-1s", "1,5s", "1e3", "5 parsecs", "999999999999999d"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        g_autoptr(GError) error = NULL;
        int64_t value;
        assert_false(parse_duration(bad[i], &value, &error));
        assert_true(g_error_matches(error, HEARTH_ERROR, HEARTH_ERROR_USAGE));
        assert_non_null(strstr(error->message, bad[i]));
    }
}

static void names_cannot_steer_a_terminal(void **state G_GNUC_UNUSED)
{
    g_autofree char *text = text_printable("a\033[2J\n\xc2\x9b\xff\xc3\xa9\xe2\x80\xa8\xe2\x82");
    assert_string_equal(text, "a\\x1b[2J\\x0a\\u009b\\xff\xc3\xa9\\u2028\\xe2\\x82");
}

static void a_reader_fails_for_good_at_the_end(void **state G_GNUC_UNUSED)
{
    struct reader reader = reader_over("\x96\x01\x01\x02\x03", 5);
    assert_int_equal(reader_varint(&reader), 150);
    assert_int_equal(reader_be(&reader, 2), 0x102);
    assert_null(reader_bytes(&reader, UINT64_MAX));
    assert_int_equal(reader_u8(&reader), 0);
    g_autoptr(GError) error = NULL;
    assert_false(reader_check(&reader, "the header", &error));
    assert_string_equal(error->message, "the header is cut short or damaged at byte 4");
}

static void an_interner_neither_merges_nor_repeats(void **state G_GNUC_UNUSED)
{
    AUTO(interner) interner = interner_create();
    for (int round = 0; round < 2; round++) {
        for (uint32_t i = 0; i < 200000; i++)
            assert_int_equal(interner_add(interner, &i, sizeof(i)), i);
    }
    assert_int_equal(*(const uint32_t *)interner_get(interner, 123456, NULL), 123456);
}

static void what_was_appended_is_found_by_the_next_add(void **state G_GNUC_UNUSED)
{
    AUTO(interner) interner = interner_create();
    for (uint32_t next = 0, end = 1; end < 100000; end *= 7) {
        for (; next < end; next++)
            assert_int_equal(interner_append(interner, &next, sizeof(next)), next);
        for (uint32_t i = 0; i <= end; i++)
            assert_int_equal(interner_add(interner, &i, sizeof(i)), i);
        next++;
    }
}

static void a_file_appears_whole_or_not_at_all(void **state G_GNUC_UNUSED)
{
    g_autofree char *directory = g_dir_make_tmp(NULL, NULL);
    g_autofree char *path = g_build_filename(directory, "out", NULL);
    for (int commits = 1; commits >= 0; commits--) {
        AUTO(atomic_file) file = atomic_file_create(path, 0666, NULL);
        fputs(commits ? "kept" : "abandoned", atomic_file_stream(file));
        fflush(atomic_file_stream(file));
        assert_int_equal(g_file_test(path, G_FILE_TEST_EXISTS), !commits);
        assert_true(!commits || atomic_file_commit(file, NULL));
    }
    g_autofree char *text = NULL;
    assert_true(g_file_get_contents(path, &text, NULL, NULL));
    assert_string_equal(text, "kept");
    assert_false(atomic_file_check(directory, NULL));
    /* The directory is empty without it, so no temporary file was left. */
    assert_int_equal(g_unlink(path), 0);
    assert_int_equal(g_rmdir(directory), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_sizes_and_times_are_read_exactly),
        cmocka_unit_test(a_bad_duration_is_a_usage_error_that_quotes_it),
        cmocka_unit_test(names_cannot_steer_a_terminal),
        cmocka_unit_test(a_reader_fails_for_good_at_the_end),
        cmocka_unit_test(an_interner_neither_merges_nor_repeats),
        cmocka_unit_test(what_was_appended_is_found_by_the_next_add),
        cmocka_unit_test(a_file_appears_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
