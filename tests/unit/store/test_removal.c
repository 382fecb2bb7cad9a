/* The store's files are removed, moved or replaced while it is open. */
#include "tests/unit/store/fixture.h"

#include "tests/unit/notices.h"

static const struct store_limits no_limits = {0};

/* A window's count is the bit of its number, so that a sum tells which windows it has. */
static void append_bits(struct store *store, int first, int last)
{
    for (int number = first; number <= last; number++)
        append_count(store, MIDNIGHT_NS + number * NS_PER_S, NS_PER_S, "work", 1 << (number - 1));
}

static void shell(const char *directory, const char *command)
{
    int status;
    assert_true(g_spawn_sync(directory, (char *[]){"/bin/sh", "-ec", (char *)command, NULL}, NULL, 0, NULL,
                             NULL, NULL, NULL, &status, NULL));
    assert_int_equal(status, 0);
}

static void assert_sends(struct store_cursor *cursor, int first, int last)
{
    for (int expected = first; expected <= last + 1; expected++) {
        AUTO(profile) window = NULL;
        int64_t number;
        assert_true(store_cursor_read(cursor, &window, &number, NULL));
        assert_int_equal(window != NULL, expected <= last);
        if (!window)
            return;
        assert_int_equal(number, expected);
        assert_int_equal(profile_total(window, 0, MEASURE_COUNT), 1 << (expected - 1));
        assert_true(store_cursor_advance(cursor, number, NULL));
    }
}

/* store/ has windows 1 to 4, of which 1 and 2 have been sent, and backup/ only the first. The command runs,
 * then windows 5 and 6 are stored. */
static void check(const char *top, const char *command, const char *expected_notice, int64_t expected_bits)
{
    remove_tree(top);
    g_autofree char *directory = g_build_filename(top, "store", NULL);
    AUTO(store) store = open_store(directory, no_limits);
    append_bits(store, 1, 1);
    store_close(store);
    shell(top, "cp -r store backup");
    store = open_store(directory, no_limits);
    AUTO(store_cursor) cursor = store_cursor_open(store, "sink", NULL);
    append_bits(store, 2, 2);
    assert_sends(cursor, 1, 2);
    append_bits(store, 3, 4);
    shell(top, command);

    struct notices caught = notices_catch();
    append_bits(store, 5, 6);
    g_autofree char *log = notices_release(caught);
    assert_non_null(strstr(log, expected_notice));
    assert_int_equal(cpu_total(directory), expected_bits);
    assert_null(store_open(directory, &no_limits, NULL));
    assert_sends(cursor, 3, 6);

    g_clear_pointer(&cursor, store_cursor_close);
    store_close(store);
    store = open_store(directory, no_limits);
    cursor = store_cursor_open(store, "sink", NULL);
    append_bits(store, 7, 7);
    assert_sends(cursor, 7, 7);
    assert_int_equal(store_cursor_backlog(cursor).evicted_windows, 0);
}

static void a_removed_store_is_started_anew(void **state)
{
    check(*state, "rm store/*", "removed or replaced; a new one", 0x3c);
    check(*state, "rm store/hearth.db", "removed or replaced; a new one", 0x3c);
    check(*state, "rm -r store", "removed or replaced; a new one", 0x3c);
    check(*state, "rm -r store; mkdir store", "removed or replaced; a new one", 0x3c);
}

static void a_store_that_is_moved_away_is_left_whole(void **state)
{
    g_autofree char *moved = g_build_filename(*state, "moved", NULL);
    check(*state, "mv store moved", "removed or replaced", 0x3c);
    assert_int_equal(cpu_total(moved), 0xf);
    check(*state, "mkdir moved; mv store/hearth.db moved", "removed or replaced", 0x3c);
    assert_int_equal(cpu_total(moved), 0xf);
}

static void a_backup_that_takes_its_place_is_continued(void **state)
{
    check(*state, "mv backup/hearth.db store", "going on with what is there", 0x3d);
    check(*state, "rm -r store; mv backup store", "going on with what is there", 0x3d);
}

/* Its pages are sound, and so are the log's, but together they would name the wrong functions. */
static void a_store_copied_over_the_open_file_is_not_mixed_with_its_log(void **state)
{
    g_autofree char *ours = g_build_filename(*state, "ours", NULL);
    g_autofree char *theirs = g_build_filename(*state, "theirs", NULL);
    AUTO(store) store = open_store(theirs, no_limits);
    append_count(store, MIDNIGHT_NS, NS_PER_S, "foreign", 0x100);
    store_close(store);
    store = open_store(ours, no_limits);
    append_bits(store, 1, 1);
    store_close(store);
    store = open_store(ours, no_limits);
    append_bits(store, 2, 2);
    shell(*state, "cp theirs/hearth.db ours; touch -d 2001-01-01 ours/hearth.db");
    append_bits(store, 3, 3);
    assert_int_equal(cpu_total(ours), 0x104);
    assert_int_equal(store_mishaps(store).removed, 1);
}

static void a_removed_log_loses_nothing(void **state)
{
    check(*state, "rm store/hearth.db-wal", "its windows are saved", 0x3f);
    check(*state, "rm store/hearth.db-shm", "its windows are saved", 0x3f);
    check(*state, "rm store/hearth.db-*", "its windows are saved", 0x3f);
}

static void a_touched_file_is_no_damage(void **state)
{
    check(*state, "touch -d 2001-01-01 store/*", "passes the checks", 0x3f);
    check(*state, "sqlite3 store/hearth.db 'PRAGMA wal_checkpoint' >&2; touch -d 2001-01-01 store/*",
          "passes the checks", 0x3f);
}

static void a_file_that_is_overwritten_or_cut_is_set_aside(void **state)
{
    static const char *const commands[] = {": >hearth.db", "echo text >hearth.db",
                                           "truncate -s 8192 hearth.db", ": >hearth.db-wal"};
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        remove_tree(*state);
        AUTO(store) store = open_store(*state, no_limits);
        append_bits(store, 1, 2);
        shell(*state, commands[i]);
        append_bits(store, 3, 4);
        assert_int_equal(cpu_total(*state), 0xc);
        assert_int_equal(store_mishaps(store).set_aside.stores, 1);
    }
}

static void while_no_store_can_be_made_appends_fail(void **state)
{
    g_autofree char *directory = g_build_filename(*state, "store", NULL);
    AUTO(store) store = open_store(directory, no_limits);
    AUTO(store_cursor) cursor = store_cursor_open(store, "sink", NULL);
    append_bits(store, 1, 1);
    shell(*state, "rm -r store; touch store");
    AUTO(profile) window = window_create(MIDNIGHT_NS, NS_PER_S);
    assert_false(store_append(store, window, NULL));
    shell(*state, "rm store");
    append_bits(store, 2, 2);
    assert_sends(cursor, 1, 2);
    assert_int_equal(store_mishaps(store).removed, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DIRECTORY_TEST(a_removed_store_is_started_anew),
        DIRECTORY_TEST(a_store_that_is_moved_away_is_left_whole),
        DIRECTORY_TEST(a_backup_that_takes_its_place_is_continued),
        DIRECTORY_TEST(a_store_copied_over_the_open_file_is_not_mixed_with_its_log),
        DIRECTORY_TEST(a_removed_log_loses_nothing),
        DIRECTORY_TEST(a_touched_file_is_no_damage),
        DIRECTORY_TEST(a_file_that_is_overwritten_or_cut_is_set_aside),
        DIRECTORY_TEST(while_no_store_can_be_made_appends_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
