#include "tests/unit/store/fixture.h"

#include <fcntl.h>

#include "store/dictionary.h"

static void assert_no_error(const GError *error)
{
    assert_string_equal(error ? error->message : "", "");
}

struct store *open_store(const char *directory, struct store_limits limits)
{
    GError *error = NULL;
    struct store *store = store_open(directory, &limits, &error);
    assert_no_error(error);
    return store;
}

struct profile *window_create(int64_t start_unix_ns, int64_t duration_ns)
{
    struct profile *window = profile_create();
    struct event cpu = event_describe("cpu"), offcpu = event_describe("offcpu");
    cpu.period = 1000;
    profile_add_event(window, &cpu);
    profile_add_event(window, &offcpu);
    profile_add_window(window, (struct window){start_unix_ns, duration_ns});
    profile_set_fact(window, "host", "test");
    return window;
}

void window_add(struct profile *window, const char *event, const char *process, const char *leaf,
                int64_t count)
{
    frame_id frames[2];
    frames[0] = profile_add_named_frame(window, "main", FRAME_NATIVE);
    frames[1] = profile_add_named_frame(window, leaf, FRAME_NATIVE);
    struct sample sample = {.values = {count, count * 1000}};
    assert_true(profile_find_event(window, event, &sample.event));
    sample.stack = profile_add_stack(window, frames, 2);
    sample.labels = profile_with_label(window, 0, LABEL_PROCESS, process);
    profile_add_sample(window, &sample);
}

void append_window(struct store *store, const struct profile *window)
{
    GError *error = NULL;
    if (store_append(store, window, &error))
        store_trim(store, &error);
    assert_no_error(error);
}

void append_count(struct store *store, int64_t start_unix_ns, int64_t duration_ns, const char *leaf,
                  int64_t count)
{
    AUTO(profile) window = window_create(start_unix_ns, duration_ns);
    window_add(window, "cpu", "app", leaf, count);
    append_window(store, window);
}

struct profile *query_range(const char *directory, int64_t from_unix_ns, int64_t to_unix_ns)
{
    GError *error = NULL;
    struct store_query query = {.from_unix_ns = from_unix_ns, .to_unix_ns = to_unix_ns};
    struct profile *profile = store_query(directory, &query, &error);
    assert_no_error(error);
    return profile;
}

int64_t cpu_between(const char *directory, int64_t from_unix_ns, int64_t to_unix_ns)
{
    AUTO(profile) profile = query_range(directory, from_unix_ns, to_unix_ns);
    event_id cpu;
    return profile_find_event(profile, "cpu", &cpu) ? profile_total(profile, cpu, MEASURE_COUNT) : 0;
}

int64_t cpu_total(const char *directory)
{
    return cpu_between(directory, INT64_MIN, INT64_MAX);
}

static void hash_of(sqlite3_context *context, G_GNUC_UNUSED int count, sqlite3_value **arguments)
{
    const void *bytes = sqlite3_value_blob(arguments[1]);
    sqlite3_result_int(context, dictionary_hash(sqlite3_value_int(arguments[0]), bytes,
                                                (size_t)sqlite3_value_bytes(arguments[1])));
}

int64_t run_sql(const char *directory, const char *sql)
{
    g_autofree char *path = g_build_filename(directory, "hearth.db", NULL);
    sqlite3 *connection;
    sqlite3_stmt *statement;
    assert_int_equal(sqlite3_open_v2(path, &connection, SQLITE_OPEN_READWRITE, checked_pages_vfs()),
                     SQLITE_OK);
    sqlite3_create_function(connection, "hash_of", 2, SQLITE_UTF8, NULL, hash_of, NULL, NULL);
    assert_int_equal(sqlite3_prepare_v2(connection, sql, -1, &statement, NULL), SQLITE_OK);
    int64_t number = sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
    assert_int_equal(sqlite3_finalize(statement), SQLITE_OK);
    sqlite3_close(connection);
    return number;
}

void overwrite(const char *directory, const char *name, int64_t offset, const void *bytes, size_t size)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    AUTO_FD fd = open(path, O_WRONLY | O_CLOEXEC);
    struct stat before;
    assert_int_equal(fstat(fd, &before), 0);
    assert_int_equal(pwrite(fd, bytes, size, offset), size);
    assert_int_equal(futimens(fd, (struct timespec[]){before.st_atim, before.st_mtim}), 0);
}

GBytes *read_file(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    char *bytes;
    size_t size;
    assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    return g_bytes_new_take(bytes, size);
}

void write_file(const char *directory, const char *name, GBytes *bytes)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_mkdir_with_parents(directory, 0700);
    assert_true(g_file_set_contents_full(path, g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes),
                                         G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}
