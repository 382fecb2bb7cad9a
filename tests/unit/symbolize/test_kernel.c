/* Kernel names from files in the formats of /proc/kallsyms and /proc/modules. */
#include "tests/unit/checks.h"

#include <string.h>

#include "base/clock.h"
#include "symbolize/kernel.h"
#include "tests/unit/notices.h"

/* No real module or BPF program of this machine lies at these addresses. */
#define IMAGE                                                                                                \
    "10000 T _stext\n10000 T startup\n100f0 T __pfx_schedule\n10100 t schedule.isra.0\n10200 D data\n10300 " \
    "T _etext\n"

struct kernel {
    int kallsyms_fd;
    int modules_fd;
    struct kernel_symbols *symbols;
};

static int kernel_create(void **state)
{
    struct kernel *kernel = g_new(struct kernel, 1);
    kernel->kallsyms_fd = memfd_create("kallsyms", 0);
    kernel->modules_fd = memfd_create("modules", 0);
    g_autofree char *kallsyms = g_strdup_printf("/proc/self/fd/%d", kernel->kallsyms_fd);
    g_autofree char *modules = g_strdup_printf("/proc/self/fd/%d", kernel->modules_fd);
    kernel->symbols = kernel_symbols_create_from(kallsyms, modules);
    *state = kernel;
    return 0;
}

static int kernel_destroy(void **state)
{
    g_autofree struct kernel *kernel = *state;
    kernel_symbols_destroy(kernel->symbols);
    return close(kernel->kallsyms_fd) | close(kernel->modules_fd);
}

static void set_text(int fd, const char *text)
{
    assert_int_equal(ftruncate(fd, 0), 0);
    assert_int_equal(pwrite(fd, text, strlen(text), 0), strlen(text));
}

/* The list is read again only now and then, so this waits for the name. */
static void assert_name(struct kernel *kernel, uint64_t address, const char *name, const char *module)
{
    AUTO(profile) profile = profile_create();
    const struct frame *frame = NULL;
    for (int64_t deadline_ns = clock_monotonic_ns() + 20 * NS_PER_S;; g_usleep(5000)) {
        frame = profile_frame(profile, symbolize_kernel(kernel->symbols, profile, address));
        if (strcmp(profile_string(profile, frame->name), name) == 0 || clock_monotonic_ns() > deadline_ns)
            break;
    }
    assert_string_equal(profile_string(profile, frame->name), name);
    assert_string_equal(profile_string(profile, frame->module), module);
    assert_int_equal(frame->kind, FRAME_KERNEL);
}

static void test_the_image_and_modules_that_come_and_go(void **state)
{
    struct kernel *kernel = *state;
    set_text(kernel->kallsyms_fd, IMAGE "20000 t first_read\t[first]\n");
    set_text(kernel->modules_fd, "first 4096 0 - Live 0x20000\n");
    assert_name(kernel, 0x10000, "startup", "vmlinux");
    assert_name(kernel, 0x10280, "schedule", "vmlinux");
    assert_name(kernel, 0x20fff, "first_read", "first");
    assert_name(kernel, 0x21000, "[kernel]", "");
    assert_name(kernel, 0x10400, "[kernel]", "");

    set_text(kernel->kallsyms_fd, IMAGE "21000 t later_read\t[later]\n20000 t other_read\t[other]\n");
    set_text(kernel->modules_fd, "later 4096 0 - Live 0x21000\nother 4096 0 - Live 0x20000 (OE)\n");
    assert_name(kernel, 0x20010, "other_read", "other");
    assert_name(kernel, 0x21000, "later_read", "later");
}

static void test_hidden_addresses_give_one_notice(void **state)
{
    struct kernel *kernel = *state;
    set_text(kernel->kallsyms_fd, "0000000000000000 T _stext\n0000000000000000 T schedule\n");
    struct notices notices = notices_catch();
    assert_name(kernel, 0x10000, "[kernel]", "");
    assert_name(kernel, 0x20000, "[kernel]", "");
    g_autofree char *text = notices_release(notices);
    assert_non_null(strstr(text, "CAP_SYSLOG"));
    assert_ptr_equal(strchr(text, '\n'), strrchr(text, '\n'));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_the_image_and_modules_that_come_and_go, kernel_create,
                                        kernel_destroy),
        cmocka_unit_test_setup_teardown(test_hidden_addresses_give_one_notice, kernel_create, kernel_destroy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
