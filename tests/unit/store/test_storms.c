/* The size limit and the history, against targets that make new threads, processes and stacks without end. */
#include "tests/unit/store/fixture.h"

#include <sqlite3.h>
#include <sys/syscall.h>

#define WINDOW_NS (10 * NS_PER_S)

enum {
    LIMIT_BYTES = 1 << 20,
};

/* The files' size is read after each of SQLite's writes. */
static const struct store *watched;
static int64_t peak_bytes;

static ssize_t watching_pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    ssize_t written = syscall(SYS_pwrite64, fd, bytes, size, offset);
    int64_t now_bytes = watched ? store_size_bytes(watched) : 0;
    peak_bytes = MAX(peak_bytes, now_bytes);
    return written;
}

static void watch(const struct store *store)
{
    sqlite3_vfs *system = sqlite3_vfs_find("unix");
    system->xSetSystemCall(system, "pwrite", (sqlite3_syscall_ptr)watching_pwrite);
    system->xSetSystemCall(system, "pwrite64", (sqlite3_syscall_ptr)watching_pwrite);
    watched = store;
    peak_bytes = 0;
}

struct task {
    const char *process, *thread, *leaf;
    int pid, tid;
};

static void add_task(struct profile *window, struct task task, int64_t count)
{
    g_autofree char *pid = g_strdup_printf("%d", task.pid), *tid = g_strdup_printf("%d", task.tid);
    const char *texts[][2] = {{"host", "test"},
                              {LABEL_PROCESS, task.process},
                              {LABEL_THREAD, task.thread},
                              {LABEL_PID, pid},
                              {LABEL_TID, tid}};
    struct label labels[G_N_ELEMENTS(texts)];
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        labels[i] = (struct label){profile_intern(window, texts[i][0]), profile_intern(window, texts[i][1])};
    frame_id frame = profile_add_named_frame(window, task.leaf, FRAME_NATIVE);
    profile_add_sample(window,
                       &(struct sample){.stack = profile_add_stack(window, &frame, 1),
                                        .labels = profile_add_labels(window, labels, G_N_ELEMENTS(labels)),
                                        .values = {count, count * 1000}});
}

enum storm {
    NEW_TIDS,
    NEW_THREAD_NAMES,
    NEW_PIDS,
    NEW_PROCESS_NAMES,
    NEW_STACKS,
    STORMS,
};

/* A steady thread with 100 samples, and `count` tasks with one each. */
static void append_storm(struct store *store, int number, enum storm storm, int count)
{
    AUTO(profile) window = window_create(MIDNIGHT_NS + number * WINDOW_NS, WINDOW_NS);
    for (int serial = 100000 + number * 100000, last = serial + count; serial < last; serial++) {
        g_autofree char *name = g_strdup_printf("name_%d", serial);
        struct task task = {storm == NEW_PROCESS_NAMES ? name : "storm",
                            storm == NEW_THREAD_NAMES ? name : "pool", storm == NEW_STACKS ? name : "brief",
                            storm == NEW_PIDS ? serial : 2, storm == NEW_STACKS ? 3 : serial};
        add_task(window, task, 1);
    }
    add_task(window, (struct task){"steady", "main", "work", 1, 1}, 100);
    append_window(store, window);
}

static struct profile *query_where(const char *directory, const char *condition)
{
    g_autoptr(GPtrArray) where = g_ptr_array_new();
    g_ptr_array_add(where, (char *)condition);
    return store_query(directory, &(struct store_query){INT64_MIN, INT64_MAX, .where = where}, NULL);
}

static int64_t cpu_where(const char *directory, const char *condition)
{
    AUTO(profile) sum = query_where(directory, condition);
    return profile_total(sum, 0, MEASURE_COUNT);
}

static void the_limit_holds_at_every_write_in_any_storm(void **state)
{
    for (enum storm storm = 0; storm < STORMS; storm++) {
        remove_tree(*state);
        AUTO(store) store = open_store(*state, (struct store_limits){.max_bytes = LIMIT_BYTES});
        watch(store);
        for (int number = 0; number < (storm == NEW_STACKS ? 100 : 40); number++)
            append_storm(store, number, storm, number == 35 ? 20000 : 600);
        watched = NULL;
        assert_in_range(peak_bytes, 1, LIMIT_BYTES);
        /* The steady thread is whole in every window that is left, and so are the totals. */
        AUTO(profile) all = query_range(*state, INT64_MIN, INT64_MAX);
        int64_t windows = profile_time_range(all).duration_ns / WINDOW_NS;
        assert_int_equal(cpu_where(*state, "tid=1"), 100 * windows);
        assert_int_equal(cpu_where(*state, "host=test"), 700 * windows + (storm == NEW_STACKS ? 0 : 19400));
    }
}

static void a_storm_of_threads_or_processes_leaves_the_history(void **state)
{
    for (enum storm storm = NEW_TIDS; storm <= NEW_PIDS; storm++) {
        remove_tree(*state);
        AUTO(store) store = open_store(*state, (struct store_limits){.max_bytes = LIMIT_BYTES});
        for (int number = 0; number < 200; number++)
            append_storm(store, number, storm, number < 100 ? 0 : 500);
        assert_int_equal(cpu_where(*state, "tid=1"), 200 * 100);
        assert_int_equal(cpu_where(*state, "process=storm"), 100 * 500);
        assert_in_range(cpu_where(*state, "tid=" STORE_OTHER), 45000, store_merges(store).labels);
        /* The first few new processes keep their pid in place of the thread's name. */
        if (storm != NEW_THREAD_NAMES)
            assert_in_range(cpu_where(*state, "thread=pool"), storm == NEW_PIDS ? 49000 : 50000, 50000);
        if (storm != NEW_PIDS)
            assert_int_equal(cpu_where(*state, "pid=2"), 100 * 500);
        assert_true(store_size_bytes(store) < LIMIT_BYTES / 2);
        AUTO(profile) one = query_where(*state, "tid=1");
        assert_string_equal(profile_label(one, profile_facts(one), STORE_FACT_MERGED_LABEL), "tid");
    }
}

static void a_busy_new_thread_is_told_apart_amid_a_storm(void **state)
{
    AUTO(store)
    store = open_store(*state, (struct store_limits){.max_bytes = LIMIT_BYTES, .retention_ns = HOUR_NS});
    for (int number = 0; number < 60; number++)
        append_storm(store, number, NEW_TIDS, 300);
    AUTO(profile) window = window_create(MIDNIGHT_NS + 60 * WINDOW_NS, WINDOW_NS);
    for (int tid = 1000; tid < 1300; tid++)
        add_task(window, (struct task){"storm", "pool", "brief", 2, tid}, tid == 1200 ? 50 : 1);
    append_window(store, window);
    assert_int_equal(cpu_where(*state, "tid=1200"), 50);
}

static void with_room_every_thread_keeps_its_labels(void **state)
{
    AUTO(store) store = open_store(*state, (struct store_limits){.max_bytes = 1 << 30});
    for (int number = 0; number < 3; number++)
        append_storm(store, number, NEW_TIDS, 10000);
    assert_int_equal(cpu_where(*state, "tid=309999"), 1);
    assert_int_equal(store_merges(store).labels + store_merges(store).stacks, 0);
}

static void the_heaviest_stacks_of_a_window_that_is_too_large_stay(void **state)
{
    AUTO(store) store = open_store(*state, (struct store_limits){.max_bytes = LIMIT_BYTES});
    AUTO(profile) window = window_create(MIDNIGHT_NS, WINDOW_NS);
    for (int i = 1; i <= 5000; i++) {
        g_autofree char *leaf = g_strdup_printf("%d", i);
        window_add(window, "cpu", "app", leaf, i);
    }
    window_add(window, "offcpu", "app", "nap", 1);
    append_window(store, window);
    AUTO(profile) sum = query_range(*state, INT64_MIN, INT64_MAX);
    assert_int_equal(profile_total(sum, 0, MEASURE_COUNT), 5000 * 5001 / 2);
    string_id unused;
    assert_true(profile_find_string(sum, "5000", &unused) && profile_find_string(sum, "4950", &unused));
    assert_true(profile_find_string(sum, "nap", &unused) && profile_find_string(sum, STORE_OTHER, &unused));
    assert_false(profile_find_string(sum, "100", &unused));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DIRECTORY_TEST(the_limit_holds_at_every_write_in_any_storm),
        DIRECTORY_TEST(a_storm_of_threads_or_processes_leaves_the_history),
        DIRECTORY_TEST(a_busy_new_thread_is_told_apart_amid_a_storm),
        DIRECTORY_TEST(with_room_every_thread_keeps_its_labels),
        DIRECTORY_TEST(the_heaviest_stacks_of_a_window_that_is_too_large_stay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
