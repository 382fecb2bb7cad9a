#include "tests/unit/checks.h"

#include "timing/code_scan.h"

#define FILE_OFFSET 0x1000
#define X86(bytes) scan(EM_X86_64, reader_over(bytes, sizeof(bytes) - 1))
#define ARM64(...) scan(EM_AARCH64, reader_over((uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__})))

struct findings {
    bool is_code, leaves_unseen, entry_unprobeable;
    size_t returns, jumps;
    uint64_t last_return, last_target;
};

static uint64_t last_of(const GArray *places)
{
    return places->len ? g_array_index(places, uint64_t, places->len - 1) : 0;
}

static struct findings scan(uint16_t machine, struct reader code)
{
    g_autoptr(GArray) returns = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(GArray) jumps = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    struct code_scan result = {.returns = returns, .jumps = jumps};
    bool is_code = code_scan_function(machine, code, FILE_OFFSET, &result);
    return (struct findings){is_code,       result.leaves_unseen, result.entry_unprobeable,
                             returns->len,  jumps->len,           last_of(returns),
                             last_of(jumps)};
}

static void returns_and_jumps_are_listed(void **state G_GNUC_UNUSED)
{
    /* A branch over a return, to a jump out of the function. */
    struct findings x86 = X86("\x74\x01\xc3\xeb\x10"), arm64 = ARM64(0x54000040, 0xd65f03c0, 0x14000010);
    assert_true(x86.is_code && x86.returns == 1 && x86.jumps == 2 && !x86.leaves_unseen);
    assert_int_equal(x86.last_return, FILE_OFFSET + 2);
    assert_int_equal(x86.last_target, FILE_OFFSET + 5 + 0x10);
    assert_true(arm64.is_code && arm64.returns == 1 && arm64.jumps == 2 && !arm64.leaves_unseen);
    assert_int_equal(arm64.last_return, FILE_OFFSET + 4);
    assert_int_equal(arm64.last_target, FILE_OFFSET + 8 + 0x40);
    assert_int_equal(ARM64(0xd65f01e0 /* ret x15 */).returns, 1);
    assert_int_equal(X86("\xed\x0f\x32\xc3" /* in eax, dx; rdmsr; ret */).returns, 1);
}

static void only_a_switch_stays_in_the_function(void **state G_GNUC_UNUSED)
{
    assert_false(X86("\x48\x01\xd0\xff\xe0").leaves_unseen); /* add rax, rdx; jmp rax */
    assert_false(X86("\xff\x24\xc2").leaves_unseen);         /* jmp [rdx + rax * 8] */
    assert_false(X86("\x3e\xff\xe0").leaves_unseen);         /* notrack jmp rax */
    assert_true(X86("\xff\xe0").leaves_unseen);
    assert_true(X86("\xff\x60\x10").leaves_unseen);                     /* jmp [rax + 16] */
    assert_true(X86("\x48\x01\xd0\x48\x8b\x00\xff\xe0").leaves_unseen); /* the sum is a pointer's address */

    const uint32_t add_x0 = 0x8b208820, load_x0 = 0xf9400000, br_x0 = 0xd61f0000, br_x1 = 0xd61f0020;
    assert_false(ARM64(add_x0, br_x0).leaves_unseen);
    assert_true(ARM64(add_x0, br_x1).leaves_unseen);
    assert_true(ARM64(add_x0, load_x0, br_x0).leaves_unseen);
}

static void no_probe_goes_where_the_kernel_declines_it(void **state G_GNUC_UNUSED)
{
    const uint32_t ldxr = 0x885f7c01, nop = 0xd503201f, retaa = 0xd65f0bff;
    assert_true(X86("\xf0\xff\x07\xc3").entry_unprobeable); /* lock inc */
    assert_false(X86("\x90\xf0\xff\x07\xc3").entry_unprobeable);
    assert_true(ARM64(ldxr).entry_unprobeable);
    assert_false(ARM64(nop, ldxr).entry_unprobeable);
    struct findings authenticated = ARM64(nop, retaa);
    assert_true(authenticated.leaves_unseen && authenticated.returns == 0);
}

static void data_gives_no_places(void **state G_GNUC_UNUSED)
{
    struct findings undecodable = X86("\xc3\x06"), jumped_into = X86("\xeb\x01\xb0\xc3\xc3");
    assert_false(undecodable.is_code || undecodable.returns);
    assert_false(jumped_into.is_code || jumped_into.returns || jumped_into.jumps);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(returns_and_jumps_are_listed),
        cmocka_unit_test(only_a_switch_stays_in_the_function),
        cmocka_unit_test(no_probe_goes_where_the_kernel_declines_it),
        cmocka_unit_test(data_gives_no_places),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
