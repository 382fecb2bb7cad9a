/* Calls that do not return. A pipe stands for a file that does not answer. */
#include "tests/unit/checks.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/guarded_io.h"

#define UID_OF_NOBODY 65534

static int start(void **state G_GNUC_UNUSED)
{
    guard_start();
    return 0;
}

static int stop(void **state G_GNUC_UNUSED)
{
    guard_stop();
    return 0;
}

static long read_byte(int fd, char *byte)
{
    return guard_call(&(struct guarded_call){
        {SYS_read, {fd, [2] = 1}}, {{1, .output = byte, .size = 1}}, SUBJECT_FILE, .fd = fd});
}

static void a_stall_costs_its_own_subject_until_it_returns(void **state G_GNUC_UNUSED)
{
    int silent[2], other[2];
    assert_int_equal(pipe2(silent, O_CLOEXEC) | pipe2(other, O_CLOEXEC), 0);
    char abandoned = 0, byte = 0;
    unsigned setbacks = guard_setbacks();
    assert_int_equal(read_byte(silent[0], &abandoned), -1);
    assert_int_equal(errno, ETIME);
    assert_int_equal(read_byte(silent[0], &abandoned), -1);
    assert_int_equal(guard_setbacks(), setbacks + 2);

    assert_int_equal(write(other[1], "o", 1), 1);
    assert_int_equal(read_byte(other[0], &byte), 1);
    assert_int_equal(byte, 'o');

    int copy = dup(silent[0]);
    guard_close(copy);
    assert_true(guard_tidy());
    assert_true(fcntl(copy, F_GETFD) >= 0);

    /* Only the first call was made, and what it reads goes nowhere. */
    assert_int_equal(write(silent[1], "ab", 2), 2);
    while (guard_tidy())
        g_usleep(1000);
    assert_int_equal(fcntl(copy, F_GETFD), -1);
    assert_int_equal(read_byte(silent[0], &byte), 1);
    assert_int_equal(byte, 'b');
    assert_int_equal(abandoned, 0);
}

static void a_read_may_be_larger_than_a_deputys_buffer(void **state G_GNUC_UNUSED)
{
    size_t size = 3 * DEPUTY_BUFFER_BYTES;
    g_autofree char *whole = g_malloc(size);
    for (size_t i = 0; i < size; i++)
        whole[i] = (char)(i % 251);
    AUTO_GUARDED_FD fd = memfd_create("large", MFD_CLOEXEC);
    assert_int_equal(write(fd, whole, size), size);
    assert_int_equal(fcntl(fd, F_SETFL, O_NONBLOCK), 0);
    g_autofree char *copy = g_malloc(size);
    assert_int_equal(guarded_pread(fd, copy, size, 5), size - 5);
    assert_memory_equal(copy, whole + 5, size - 5);
    assert_true(guard_cpu_ns() > 0);
}

static void an_ordinary_failure_is_no_setback(void **state G_GNUC_UNUSED)
{
    unsigned setbacks = guard_setbacks();
    assert_int_equal(guarded_open_file(-1, "/no/such/file", 0), -1);
    assert_int_equal(errno, ENOENT);
    assert_int_equal(guarded_open_file(-1, "/dev/null", 0), -1);
    assert_int_equal(errno, EINVAL);
    assert_int_equal(guard_setbacks(), setbacks);
}

/* The limit does not bind root, so a child gives that up. */
static void no_room_for_another_task_is_no_crash(void **state G_GNUC_UNUSED)
{
    pid_t child = fork();
    if (child == 0)
        _exit((geteuid() == 0 && setuid(UID_OF_NOBODY) != 0) ||
              setrlimit(RLIMIT_NPROC, &(struct rlimit){0}) != 0 || deputy_create());
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stall_costs_its_own_subject_until_it_returns),
        cmocka_unit_test(a_read_may_be_larger_than_a_deputys_buffer),
        cmocka_unit_test(an_ordinary_failure_is_no_setback),
        cmocka_unit_test(no_room_for_another_task_is_no_crash),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
