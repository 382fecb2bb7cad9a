/* An address means what was mapped there at the time, in the program that the PID meant at the time. */
#include "tests/unit/checks.h"

#include <sys/wait.h>

#include "process/process_table.h"

/* Above the kernel's limit, so that /proc knows nothing of them. */
enum {
    PARENT = 5000001,
    CHILD,
};

static void count_forgotten(struct process *process G_GNUC_UNUSED, void *count)
{
    ++*(int *)count;
}

static void map(struct process_table *table, pid_t pid, const char *path, uint64_t start, int64_t time_ns)
{
    process_table_map(
        table, pid,
        &(struct mapping_report){
            .start = start, .end = start + 0x1000, .time_ns = time_ns, .file = {1, g_str_hash(path), path}});
}

static const char *path_at(struct process_table *table, pid_t pid, uint64_t address, int64_t time_ns)
{
    const struct mapping *mapping =
        process_table_find_mapping(table, process_table_watch(table, pid, time_ns), address, time_ns);
    return mapping ? mapping->file->reference.path : "nothing";
}

static void a_library_is_replaced_at_its_address(void **state G_GNUC_UNUSED)
{
    AUTO(process_table) table = process_table_create(&(struct process_table_options){.watch_all = true});
    process_table_exec(table, PARENT, 1);
    map(table, PARENT, "/no/first.so", 0x1000, 10);
    map(table, PARENT, "/no/second.so (deleted)", 0x1000, 20);
    assert_string_equal(path_at(table, PARENT, 0x1800, 5), "nothing");
    assert_string_equal(path_at(table, PARENT, 0x1800, 15), "/no/first.so");
    assert_string_equal(path_at(table, PARENT, 0x1800, 25), "/no/second.so");
    assert_string_equal(path_at(table, PARENT, 0x2000, 25), "nothing");
}

static void add_copy(struct address_space *space, int64_t since_ns)
{
    struct mapped_file *file = mapped_file_share(address_space_find(space, 0x1000, 10)->file);
    address_space_add_copy(
        space, (struct mapping){
                   .start = 0x1000, .end = 0x2000, .since_ns = since_ns, .file = file, .is_copy = true});
}

static void moved_code_that_was_seen_before_its_report_is_still_a_copy_after_it(void **state G_GNUC_UNUSED)
{
    AUTO(process_table) table = process_table_create(&(struct process_table_options){.watch_all = true});
    struct process *process = process_table_exec(table, PARENT, 1);
    map(table, PARENT, "/no/program", 0x1000, 10);
    process_table_map(
        table, PARENT,
        &(struct mapping_report){.start = 0x1000, .end = 0x2000, .time_ns = 20, .file.path = ""});
    add_copy(process->space, 19);
    add_copy(process->space, 20);
    add_copy(process->space, 25);
    assert_true(address_space_find(process->space, 0x1800, 19)->is_copy);
    assert_true(address_space_find(process->space, 0x1800, 21)->is_copy);
    size_t count;
    address_space_mappings(process->space, &count);
    assert_int_equal(count, 4);
}

static void a_fork_inherits_and_an_exec_or_a_reused_pid_does_not(void **state G_GNUC_UNUSED)
{
    int forgotten = 0;
    AUTO(process_table)
    table = process_table_create(
        &(struct process_table_options){.watch_all = true, .on_forget = count_forgotten, .data = &forgotten});
    process_table_exec(table, PARENT, 1);
    map(table, PARENT, "/no/shell", 0x1000, 2);
    process_table_fork(table, PARENT, CHILD, 10);
    process_table_exec(table, CHILD, 20);
    map(table, CHILD, "/no/compiler", 0x5000, 21);
    process_table_exit(table, CHILD, 30);
    process_table_fork(table, PARENT, CHILD, 40);
    assert_string_equal(path_at(table, CHILD, 0x1000, 15), "/no/shell");
    assert_string_equal(path_at(table, CHILD, 0x1000, 25), "nothing");
    assert_string_equal(path_at(table, CHILD, 0x5000, 25), "/no/compiler");
    assert_string_equal(path_at(table, CHILD, 0x5000, 45), "nothing");

    process_table_sweep(table, 25);
    assert_int_equal(forgotten, 1);
    assert_string_equal(path_at(table, CHILD, 0x5000, 25), "/no/compiler");
    process_table_exit(table, CHILD, 50);
    process_table_sweep(table, 60);
    assert_int_equal(forgotten, 3);
}

static void other_processes_leave_no_trace(void **state G_GNUC_UNUSED)
{
    AUTO(process_table) table = process_table_create(&(struct process_table_options){0});
    process_table_fork(table, PARENT, CHILD, 10);
    assert_null(process_table_exec(table, CHILD, 20));
    int count = 0;
    process_table_for_each(table, count_forgotten, &count);
    assert_int_equal(count, 0);
}

static void a_running_program_is_found_in_proc_and_opened(void **state G_GNUC_UNUSED)
{
    AUTO(process_table) table = process_table_create(&(struct process_table_options){0});
    const struct mapping *mapping =
        process_table_find_mapping(table, process_table_watch(table, getpid(), 1), (uint64_t)path_at, 1);
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    assert_string_equal(mapping->file->reference.path, program);
    char code[16];
    off_t offset = (off_t)((uint64_t)path_at - mapping->start + mapping->file_offset);
    assert_int_equal(pread(mapping->file->fd, code, sizeof(code), offset), sizeof(code));
    assert_memory_equal(code, (const void *)path_at, sizeof(code));
}

static void files_that_proc_no_longer_shows_are_let_go(void **state G_GNUC_UNUSED)
{
    AUTO(process_table) table = process_table_create(&(struct process_table_options){0});
    struct process *self = process_table_watch(table, getpid(), 1);
    size_t real, count;
    process_table_mappings(table, self, &real);
    for (uint64_t i = 1; i <= 200; i++)
        map(table, getpid(), "/no/plugin.so", i * 0x1000, 2);
    process_table_sweep(table, INT64_MAX);
    /* Samples from before the look at /proc may still be on their way. */
    assert_string_equal(path_at(table, getpid(), 0x1000, 3), "/no/plugin.so");
    process_table_sweep(table, INT64_MAX);
    process_table_mappings(table, self, &count);
    assert_int_equal(count, real);
}

static void a_child_costs_nothing_until_it_or_its_parent_maps_code(void **state G_GNUC_UNUSED)
{
    struct memory_pool pool = {.limit_bytes = 1 << 20};
    struct process_table *table =
        process_table_create(&(struct process_table_options){.watch_all = true, .pool = &pool});
    process_table_exec(table, PARENT, 1);
    map(table, PARENT, "/no/shell", 0x1000, 2);
    size_t parent_bytes = pool.used_bytes;
    process_table_fork(table, PARENT, CHILD, 10);
    process_table_fork(table, PARENT, CHILD + 1, 10);
    assert_int_equal(pool.used_bytes, parent_bytes);
    map(table, CHILD, "/no/childs.so", 0x1000, 11);
    map(table, PARENT, "/no/parents.so", 0x1000, 12);
    assert_string_equal(path_at(table, CHILD, 0x1000, 20), "/no/childs.so");
    assert_string_equal(path_at(table, PARENT, 0x1000, 20), "/no/parents.so");
    assert_string_equal(path_at(table, CHILD + 1, 0x1000, 20), "/no/shell");

    process_table_exit(table, CHILD, 30);
    process_table_forget_mappings(table, 31);
    assert_string_equal(path_at(table, CHILD, 0x1000, 20), "nothing");
    assert_string_equal(path_at(table, CHILD + 1, 0x1000, 20), "/no/shell");
    process_table_destroy(table);
    assert_int_equal(pool.used_bytes, 0);
}

/* A parent that never waits would else fill the window's pool with them, for good. */
static void a_process_that_is_never_reaped_is_forgotten(void **state G_GNUC_UNUSED)
{
    AUTO(process_table) table = process_table_create(&(struct process_table_options){.watch_all = true});
    pid_t pid = fork();
    if (pid == 0)
        _exit(0);
    assert_int_equal(waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
    process_table_exec(table, pid, 10);
    process_table_exit(table, pid, 20);
    process_table_sweep(table, 15);
    assert_int_equal(process_table_count_ended(table), 1);
    process_table_sweep(table, 25);
    assert_int_equal(process_table_count_ended(table), 0);
    assert_int_equal(waitpid(pid, NULL, 0), pid);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_library_is_replaced_at_its_address),
        cmocka_unit_test(moved_code_that_was_seen_before_its_report_is_still_a_copy_after_it),
        cmocka_unit_test(a_fork_inherits_and_an_exec_or_a_reused_pid_does_not),
        cmocka_unit_test(other_processes_leave_no_trace),
        cmocka_unit_test(files_that_proc_no_longer_shows_are_let_go),
        cmocka_unit_test(a_running_program_is_found_in_proc_and_opened),
        cmocka_unit_test(a_child_costs_nothing_until_it_or_its_parent_maps_code),
        cmocka_unit_test(a_process_that_is_never_reaped_is_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
