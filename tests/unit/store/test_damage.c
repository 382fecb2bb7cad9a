/* Damage is refused, never misread, and keeps no window out. What only looks like damage costs nothing. */
#include "tests/unit/store/fixture.h"

#include <sqlite3.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "store/log_damage.h"
#include "tests/unit/notices.h"

enum {
    PAGE_BYTES = 4096,
    WINDOWS = 70,
};

static const struct store_limits no_limits = {0};

/* Every table has rows, most have several pages, and some blocks overflow theirs. */
static void fill(const char *directory)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    AUTO(store) store = open_store(directory, no_limits);
    AUTO(store_cursor) cursor = store_cursor_open(store, "sink", NULL);
    for (int i = 0; i < WINDOWS; i++) {
        AUTO(profile) window = window_create(MIDNIGHT_NS + i * MINUTE_NS, MINUTE_NS);
        for (int j = 0; j < (i == 30 ? 700 : 4); j++) {
            g_autofree char *leaf = g_strdup_printf("function_%d", g_rand_int_range(random, 0, 300));
            g_autofree char *process = g_strdup_printf("process_%d", g_rand_int_range(random, 0, 20));
            window_add(window, j % 4 ? "cpu" : "offcpu", process, leaf, g_rand_int(random));
        }
        append_window(store, window);
    }
    store_cursor_advance(cursor, WINDOWS - 5, NULL);
}

static void describe(GString *text, struct profile *owned, GError **error)
{
    AUTO(profile) profile = owned;
    if (!profile) {
        g_string_assign(text, (*error)->message);
        g_clear_error(error);
        return;
    }
    g_string_assign(text, "answer");
    size_t count, depth;
    const struct sample *samples = profile_samples(profile, &count);
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        struct window time = profile_window(profile, sample->window);
        const char *process = profile_label(profile, sample->labels, LABEL_PROCESS);
        g_string_append_len(text, (const char *)&time, sizeof(time));
        g_string_append_len(text, (const char *)sample->values, sizeof(sample->values));
        g_string_append(g_string_append(text, profile_event(profile, sample->event)->name),
                        process ? process : "");
        const frame_id *frames = profile_stack(profile, sample->stack, &depth);
        for (size_t i = 0; i < depth; i++)
            g_string_append(text, profile_string(profile, profile_frame(profile, frames[i])->name));
    }
}

enum {
    QUESTIONS = 3
};

/* An answer, or why there is none. */
static GString *ask(const char *directory, int question)
{
    GString *text = g_string_new(NULL);
    GError *error = NULL;
    struct store_query all = {.from_unix_ns = INT64_MIN, .to_unix_ns = INT64_MAX};
    struct store_query some = {.from_unix_ns = MIDNIGHT_NS + 27 * MINUTE_NS,
                               .to_unix_ns = MIDNIGHT_NS + 33 * MINUTE_NS};
    describe(text,
             question == 0 ? store_query_timeline(directory, &all, WINDOWS, &error)
                           : store_query(directory, question == 1 ? &all : &some, &error),
             &error);
    return text;
}

static void no_flipped_bit_changes_an_answer(void **state)
{
    fill(*state);
    g_autoptr(GBytes) file = read_file(*state, "hearth.db");
    const uint8_t *bytes = g_bytes_get_data(file, NULL);
    g_autoptr(GPtrArray) truths = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    for (int question = 0; question < QUESTIONS; question++)
        g_ptr_array_add(truths, g_string_free_to_bytes(ask(*state, question)));
    g_autoptr(GRand) random = g_rand_new_with_seed(16);
    int pages = (int)(g_bytes_get_size(file) / PAGE_BYTES), misread = 0, refused = 0;
    /* Each bit of the file's header, then each page in turn, in bytes that are in use. */
    for (int flip = 0; flip < 800 + 20 * pages; flip++) {
        int offset = flip / 8;
        for (int tries = 0; flip >= 800 && tries < 100 && (tries == 0 || !bytes[offset]); tries++)
            offset = flip % pages * PAGE_BYTES + g_rand_int_range(random, 0, PAGE_BYTES);
        int bit = flip < 800 ? flip % 8 : g_rand_int_range(random, 0, 8);
        overwrite(*state, "hearth.db", offset, &(uint8_t){bytes[offset] ^ 1 << bit}, 1);
        for (int question = 0; question < QUESTIONS; question++) {
            g_autoptr(GBytes) answer = g_string_free_to_bytes(ask(*state, question));
            bool is_answer = g_str_has_prefix(g_bytes_get_data(answer, NULL), "answer");
            misread += is_answer && !g_bytes_equal(answer, truths->pdata[question]);
            refused += !is_answer;
        }
        overwrite(*state, "hearth.db", offset, &bytes[offset], 1);
    }
    assert_int_equal(misread, 0);
    assert_true(refused > 20 * pages);
}

static char *find_set_aside(const char *directory)
{
    g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);
    for (const char *name; (name = g_dir_read_name(listing));) {
        if (g_str_has_prefix(name, "damaged-"))
            return g_build_filename(directory, name, NULL);
    }
    return NULL;
}

static void zero_page(const char *directory, int64_t number)
{
    overwrite(directory, "hearth.db", (number - 1) * PAGE_BYTES, (char[PAGE_BYTES]){0}, PAGE_BYTES);
}

static int64_t root_page(const char *directory, const char *name)
{
    g_autofree char *sql = g_strdup_printf("SELECT rootpage FROM sqlite_master WHERE name = '%s'", name);
    return run_sql(directory, sql);
}

/* Each of these windows is later than those of fill. */
static void append_later(struct store *store, int count)
{
    for (int i = 0; i < count; i++)
        append_count(store, MIDNIGHT_NS + DAY_NS + i * NS_PER_S, NS_PER_S, "later", 1);
}

/* The numbers of the windows that the cursor passes, as "3 4 ". */
static char *drain(struct store_cursor *cursor)
{
    for (GString *numbers = g_string_new(NULL);;) {
        AUTO(profile) window = NULL;
        int64_t number;
        assert_true(store_cursor_read(cursor, &window, &number, NULL));
        if (!window)
            return g_string_free(numbers, FALSE);
        g_string_append_printf(numbers, "%d ", (int)number);
        assert_true(store_cursor_advance(cursor, number, NULL));
    }
}

static void any_zeroed_page_is_found_and_kept_aside(void **state)
{
    fill(*state);
    g_autoptr(GBytes) sound = read_file(*state, "hearth.db");
    assert_int_equal(run_sql(*state, "PRAGMA freelist_count"), 0);
    for (size_t page = 1; page <= g_bytes_get_size(sound) / PAGE_BYTES; page++) {
        remove_tree(*state);
        write_file(*state, "hearth.db", sound);
        zero_page(*state, (int64_t)page);
        struct notices caught = notices_catch();
        AUTO(store) store = store_open(*state, &no_limits, NULL);
        g_autofree char *log = NULL, *aside = NULL;
        AUTO(profile) window = window_create(MIDNIGHT_NS + DAY_NS, NS_PER_S);
        for (int i = 0; store && i < 4; i++) {
            store_append(store, window, NULL);
            store_trim(store, NULL);
        }
        log = notices_release(caught);
        aside = find_set_aside(*state);
        assert_non_null(aside);
        assert_true(strstr(log, "is damaged") && strstr(log, aside));
        g_autoptr(GBytes) kept = read_file(aside, "hearth.db");
        assert_true(g_bytes_get_size(kept) >= g_bytes_get_size(sound));
        append_later(store, 2);
        assert_int_equal(cpu_between(*state, MIDNIGHT_NS + DAY_NS, INT64_MAX), 2);
        assert_int_equal(store_mishaps(store).damaged, 1);
    }
}

static void unsent_windows_go_on_from_a_damaged_store_under_their_numbers(void **state)
{
    static const char *const indexes[] = {"spans_by_level", "spans_in_order", "strings_by_hash", "state"};
    for (size_t i = 0; i < G_N_ELEMENTS(indexes); i++) {
        remove_tree(*state);
        fill(*state);
        zero_page(*state, root_page(*state, indexes[i]));
        AUTO(store) store = open_store(*state, no_limits);
        AUTO(store_cursor) cursor = store_cursor_open(store, "sink", NULL);
        append_later(store, 2);
        g_autofree char *numbers = drain(cursor);
        assert_string_equal(numbers, "66 67 68 69 70 71 72 ");
        assert_int_equal(store_cursor_backlog(cursor).evicted_windows, 0);
        assert_int_equal(store_mishaps(store).set_aside.stores, 1);
    }
}

static void unsent_windows_that_cannot_be_read_are_counted(void **state)
{
    fill(*state);
    zero_page(*state, root_page(*state, "stacks"));
    AUTO(store) store = open_store(*state, no_limits);
    AUTO(store_cursor) cursor = store_cursor_open(store, "sink", NULL);
    append_later(store, 1);
    g_autofree char *numbers = drain(cursor);
    assert_string_equal(numbers, "71 ");
    assert_int_equal(store_cursor_backlog(cursor).evicted_windows, 5);
}

static void what_is_whole_in_a_store_set_aside_can_be_queried(void **state)
{
    fill(*state);
    int64_t total = cpu_total(*state);
    zero_page(*state, root_page(*state, "strings_by_hash"));
    AUTO(store) store = open_store(*state, no_limits);
    append_later(store, 1);
    g_autofree char *aside = find_set_aside(*state);
    assert_int_equal(cpu_total(aside), total);
}

static void repeated_damage_stops_at_a_bound_and_deletes_nothing(void **state)
{
    static const struct {
        int64_t max_bytes, kept;
    } cases[] = {{0, 16}, {300 << 10, 3}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        remove_tree(*state);
        AUTO(store) store = open_store(*state, (struct store_limits){.max_bytes = cases[i].max_bytes});
        g_autoptr(GError) error = NULL;
        for (int round = 0; round < 20 && !error; round++) {
            zero_page(*state, 4);
            store_trim(store, &error);
        }
        assert_true(error && error->domain == STORE_OBSTRUCTED && strstr(error->message, "damaged-*"));
        assert_int_equal(store_mishaps(store).set_aside.stores, cases[i].kept);
        g_autofree char *aside = find_set_aside(*state);
        remove_tree(aside);
        append_later(store, 1);
        assert_int_equal(cpu_total(*state), 1);
        assert_int_equal(store_mishaps(store).set_aside.stores, cases[i].kept);
    }
}

static void damage_in_the_log_is_found(void **state)
{
    AUTO(store) store = open_store(*state, (struct store_limits){.max_bytes = 4 << 20});
    append_count(store, MIDNIGHT_NS, NS_PER_S, "a_name_in_the_log", 1);
    g_autoptr(GBytes) log = read_file(*state, "hearth.db-wal");
    const char *bytes = g_bytes_get_data(log, NULL);
    const char *name = memmem(bytes, g_bytes_get_size(log), "a_name_in", 9);
    overwrite(*state, "hearth.db-wal", name - bytes, "b", 1);
    g_autoptr(GError) error = NULL;
    assert_null(store_query(*state, &(struct store_query){.to_unix_ns = INT64_MAX}, &error));
    assert_non_null(strstr(error->message, "damaged"));
    for (int i = 0; i < 30; i++)
        append_count(store, MIDNIGHT_NS, NS_PER_S, "a_name_in_the_log", 1);
    assert_int_equal(store_mishaps(store).damaged, 1);
}

static void a_flipped_bit_in_the_version_is_damage_but_a_later_version_is_not(void **state)
{
    enum {
        VERSION_AT = 60
    };
    for (int bit = 0; bit < 32; bit++) {
        remove_tree(*state);
        store_close(open_store(*state, no_limits));
        overwrite(*state, "hearth.db", VERSION_AT, &(uint32_t){GUINT32_TO_BE(2U ^ 1U << bit)}, 4);
        AUTO(store) store = open_store(*state, no_limits);
        assert_int_equal(store_mishaps(store).damaged, 1);
    }
    run_sql(*state, "PRAGMA user_version = 3");
    g_autoptr(GError) error = NULL;
    assert_null(store_open(*state, &no_limits, &error));
    assert_non_null(strstr(error->message, "version 3"));
}

static void another_programs_database_is_left_alone(void **state)
{
    g_autofree char *path = g_build_filename(*state, "hearth.db", NULL);
    sqlite3 *other;
    sqlite3_open(path, &other);
    sqlite3_exec(other, "CREATE TABLE mine (x); PRAGMA user_version = 2", NULL, NULL, NULL);
    sqlite3_close(other);
    g_autoptr(GError) error = NULL;
    assert_null(store_open(*state, &no_limits, &error));
    assert_non_null(strstr(error->message, "not a hearth store"));
}

static void append_and_die(const char *directory, struct store_limits limits, int windows)
{
    if (fork() == 0) {
        append_later(open_store(directory, limits), windows);
        _exit(0);
    }
    wait(NULL);
}

static void damage_in_a_killed_writers_log_is_found_and_kept_aside(void **state)
{
    append_and_die(*state, no_limits, 4);
    g_autoptr(GBytes) file = read_file(*state, "hearth.db"), log = read_file(*state, "hearth.db-wal");
    const uint8_t *bytes = g_bytes_get_data(log, NULL);
    int losses = 0;
    /* The header and the first frame's, then a byte of every frame. */
    for (size_t offset = 0; offset < g_bytes_get_size(log); offset += offset < 56 ? 4 : PAGE_BYTES + 23) {
        remove_tree(*state);
        write_file(*state, "hearth.db", file);
        write_file(*state, "hearth.db-wal", log);
        overwrite(*state, "hearth.db-wal", (int64_t)offset, &(uint8_t){bytes[offset] ^ 4}, 1);
        AUTO(store) store = open_store(*state, no_limits);
        g_autofree char *aside = find_set_aside(*state);
        /* Only the last window may be taken for one that was cut short. */
        assert_true(aside ? log_is_damaged(aside) : cpu_total(*state) == 3);
        losses += aside != NULL;
    }
    assert_true(losses > 20);
}

/* With this limit the log is often begun anew, over its old frames. */
static void a_log_that_was_cut_short_is_not_damaged(void **state)
{
    for (int windows = 1; windows < 12; windows++) {
        remove_tree(*state);
        append_and_die(*state, (struct store_limits){.max_bytes = 4 << 20}, windows);
        g_autofree char *path = g_build_filename(*state, "hearth.db-wal", NULL);
        g_autoptr(GBytes) log = read_file(*state, "hearth.db-wal");
        for (off_t size = (off_t)g_bytes_get_size(log); size >= 0; size -= 3000) {
            assert_int_equal(truncate(path, size), 0);
            assert_false(log_is_damaged(*state));
        }
    }
}

/* SQLite lets a test stand in for its system calls. */
static int reads_until_failure, failures_left;

static ssize_t failing_pread(int fd, void *bytes, size_t size, off_t offset)
{
    if (reads_until_failure-- > 0 || failures_left-- <= 0)
        return syscall(SYS_pread64, fd, bytes, size, offset);
    errno = EIO;
    return -1;
}

static void set_pread(sqlite3_syscall_ptr function)
{
    sqlite3_vfs *system = sqlite3_vfs_find("unix");
    system->xSetSystemCall(system, "pread", function);
    system->xSetSystemCall(system, "pread64", function);
}

static void a_passing_read_error_is_not_damage(void **state)
{
    fill(*state);
    g_autoptr(GBytes) sound = read_file(*state, "hearth.db");
    AUTO(profile) window = window_create(MIDNIGHT_NS + DAY_NS, NS_PER_S);
    window_add(window, "cpu", "app", "later", 1);
    int failed_calls = 0;
    set_pread((sqlite3_syscall_ptr)failing_pread);
    for (int first = 0; first == 0 || reads_until_failure < 0; first++) {
        remove_tree(*state);
        write_file(*state, "hearth.db", sound);
        reads_until_failure = first;
        failures_left = first % 2 ? 1 : INT_MAX;
        AUTO(store) store = store_open(*state, &no_limits, NULL);
        if (store)
            store_suspect_damage(store);
        failed_calls += !store || !store_append(store, window, NULL) || !store_trim(store, NULL);
        failures_left = 0;
        assert_true(!store || store_append(store, window, NULL));
        assert_null(find_set_aside(*state));
    }
    set_pread(NULL);
    assert_true(failed_calls > 10);
}

/* The writer dies, and a program that knows nothing of checksums recovers the log and empties it. */
static void checksums_survive_another_programs_recovery_and_backup(void **state)
{
    append_and_die(*state, no_limits, 3);
    g_autofree char *path = g_build_filename(*state, "hearth.db", NULL);
    g_autofree char *elsewhere = g_build_filename(*state, "copy", NULL);
    g_autofree char *copy_path = g_build_filename(elsewhere, "hearth.db", NULL);
    g_mkdir(elsewhere, 0700);
    sqlite3 *original, *copy;
    sqlite3_open(path, &original);
    sqlite3_open(copy_path, &copy);
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", original, "main");
    assert_int_equal(sqlite3_backup_step(backup, -1), SQLITE_DONE);
    sqlite3_backup_finish(backup);
    sqlite3_close(copy);
    sqlite3_close(original);
    assert_int_equal(cpu_total(*state), 3);
    assert_int_equal(cpu_total(elsewhere), 3);
}

/* As if the agent had died after moving the log, or both files, or when it had copied some windows. */
static void setting_aside_is_finished_after_a_crash(void **state)
{
    g_autofree char *moved = g_build_filename(*state, "hearth.db.damaged", NULL);
    for (int stage = 0; stage < 3; stage++) {
        remove_tree(*state);
        fill(stage == 0 ? *state : moved);
        g_mkdir(moved, 0700);
        if (stage == 2) {
            store_close(open_store(*state, no_limits));
            g_autofree char *aside = find_set_aside(*state);
            assert_int_equal(g_rename(aside, moved), 0);
        }
        AUTO(store) store = open_store(*state, no_limits);
        AUTO(store_cursor) cursor = store_cursor_open(store, "sink", NULL);
        g_autofree char *numbers = drain(cursor);
        assert_string_equal(numbers, "66 67 68 69 70 ");
        assert_int_equal(store_mishaps(store).set_aside.stores, 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DIRECTORY_TEST(no_flipped_bit_changes_an_answer),
        DIRECTORY_TEST(any_zeroed_page_is_found_and_kept_aside),
        DIRECTORY_TEST(unsent_windows_go_on_from_a_damaged_store_under_their_numbers),
        DIRECTORY_TEST(unsent_windows_that_cannot_be_read_are_counted),
        DIRECTORY_TEST(what_is_whole_in_a_store_set_aside_can_be_queried),
        DIRECTORY_TEST(repeated_damage_stops_at_a_bound_and_deletes_nothing),
        DIRECTORY_TEST(damage_in_the_log_is_found),
        DIRECTORY_TEST(a_flipped_bit_in_the_version_is_damage_but_a_later_version_is_not),
        DIRECTORY_TEST(another_programs_database_is_left_alone),
        DIRECTORY_TEST(damage_in_a_killed_writers_log_is_found_and_kept_aside),
        DIRECTORY_TEST(a_log_that_was_cut_short_is_not_damaged),
        DIRECTORY_TEST(a_passing_read_error_is_not_damage),
        DIRECTORY_TEST(checksums_survive_another_programs_recovery_and_backup),
        DIRECTORY_TEST(setting_aside_is_finished_after_a_crash),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
