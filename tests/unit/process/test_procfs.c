/* What /proc says of this process, against what the system calls say. */
#include "tests/unit/checks.h"

#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "process/procfs.h"

static void test_a_name_cannot_pose_as_a_field(void **state G_GNUC_UNUSED)
{
    int64_t start_ns = 0;
    int64_t renamed_start_ns = 0;
    assert_true(procfs_read_start_time(getpid(), &start_ns, NULL));
    assert_in_range(clock_read_ns(CLOCK_BOOTTIME) - start_ns, 0, 600 * NS_PER_S);
    assert_int_equal(prctl(PR_SET_NAME, ") 1\nUid:\t7\t7"), 0);
    assert_true(procfs_read_start_time(getpid(), &renamed_start_ns, NULL));
    assert_int_equal(renamed_start_ns, start_ns);

    struct procfs_status status;
    assert_true(procfs_read_status(getpid(), &status, NULL));
    assert_int_equal(status.uid, geteuid());
    assert_int_equal(status.real_gid, getgid());
    assert_int_equal(status.namespace_pid, getpid());
    assert_int_equal(status.parent_pid, getppid());
    assert_int_equal(status.state, 'R');
}

static void test_reads_are_bounded(void **state G_GNUC_UNUSED)
{
    g_autofree char *start = procfs_read(getpid(), "status", 4, NULL, NULL);
    assert_string_equal(start, "Name");
    g_auto(GStrv) arguments = procfs_read_cmdline(getpid(), NULL);
    assert_string_equal(arguments[0], program_invocation_name);
    assert_null(arguments[1]);

    g_autoptr(GError) error = NULL;
    assert_null(procfs_read(-1, "status", 4, NULL, &error));
    assert_string_equal(error->message, "cannot open /proc/-1/status: No such file or directory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_name_cannot_pose_as_a_field),
        cmocka_unit_test(test_reads_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
