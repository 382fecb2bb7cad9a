/* Kernel frames from the kernel's descriptions of addresses. */
#include "tests/unit/checks.h"

#include <string.h>

#include "symbolize/kernel.h"

static const char *say(uint64_t address G_GNUC_UNUSED, void *description)
{
    return *(const char **)description;
}

static void test_descriptions_become_frames(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *description, *name, *module;
        bool lasting;
    } cases[] = {
        {"schedule.isra.0+0x1f/0x40", "schedule", "vmlinux", true},
        {"ext4_read+0x0/0x10 [ext4]", "ext4_read", "ext4", false},
        {"ext4_read+0x0/0x10 [ext4 0123abcd]", "ext4_read", "ext4", false},
        {"bpf_prog_e1b2c3d4e5f60718_on_switch+0x4/0x90", "bpf_prog_e1b2c3d4e5f60718_on_switch", "bpf", false},
        {"bpf_trampoline_6442451000+0x4/0x90", "bpf_trampoline_6442451000", "bpf", false},
        {"bpf_prog_add+0x4/0x90", "bpf_prog_add", "vmlinux", true},
        {"0xffffffffc0001000", "[kernel]", "", false},
        {NULL, "[kernel]", "", false},
    };
    const char *description;
    AUTO(kernel_symbols) symbols = kernel_symbols_create(say, &description);
    AUTO(profile) profile = profile_create();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        bool lasting;
        description = cases[i].description;
        const struct frame *frame = profile_frame(profile, symbolize_kernel(symbols, profile, i, &lasting));
        assert_string_equal(profile_string(profile, frame->name), cases[i].name);
        assert_string_equal(profile_string(profile, frame->module), cases[i].module);
        assert_int_equal(frame->kind, FRAME_KERNEL);
        assert_int_equal(frame->address, 0);
        assert_int_equal(lasting, cases[i].lasting);
    }
}

static void test_a_module_that_takes_anothers_place_has_its_own_names(void **state G_GNUC_UNUSED)
{
    const char *description = "first_read+0x0/0x10 [first]";
    AUTO(kernel_symbols) symbols = kernel_symbols_create(say, &description);
    AUTO(profile) profile = profile_create();
    bool lasting;
    symbolize_kernel(symbols, profile, 1, &lasting);
    description = "other_read+0x0/0x10 [other]";
    g_usleep(110000);
    const struct frame *frame = profile_frame(profile, symbolize_kernel(symbols, profile, 1, &lasting));
    assert_string_equal(profile_string(profile, frame->name), "other_read");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_descriptions_become_frames),
        cmocka_unit_test(test_a_module_that_takes_anothers_place_has_its_own_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
