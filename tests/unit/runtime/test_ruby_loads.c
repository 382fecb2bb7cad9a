#include "tests/unit/checks.h"

#include <elf.h>

#include "runtime/ruby/loads.h"

static void check(uint16_t machine, const void *code, size_t size, struct load_chain expected)
{
    struct load_chain chain = load_chain_decode(machine, reader_over(code, size), 0x10040);
    assert_int_equal(chain.count, expected.count);
    assert_memory_equal(chain.offsets, expected.offsets, sizeof(chain.offsets));
}

#define CHECK_X86(code, ...) check(EM_X86_64, code, sizeof(code) - 1, (struct load_chain){__VA_ARGS__})

#define LEA_VARIABLE "\x48\x8d\x05\x00\x01\x00\x00"  /* lea 0x100(%rip), %rax */
#define LOAD_VARIABLE "\x48\x8b\x05\x00\x01\x00\x00" /* mov 0x100(%rip), %rax */
#define FOLLOW "\x48\x8b\x00"                        /* mov (%rax), %rax */
#define IF_SET "\x48\x85\xc0\x74\x15"                /* test %rax, %rax; je */
#define MEMBERS                                                                                              \
    "\x48\x8b\x80\x18\x05\x00\x00\x0f\xb6\x40\x10" /* mov 0x518(%rax), %rax; movzbl 16(%rax), %eax */
#define RETURN "\xc3"

static void x86_code_reaches_its_variable_in_three_ways(void **state G_GNUC_UNUSED)
{
    CHECK_X86(LEA_VARIABLE FOLLOW IF_SET MEMBERS RETURN, 3, {0x10147, 0x518, 16});
    CHECK_X86(LOAD_VARIABLE MEMBERS RETURN, 3, {0x10147, 0x518, 16});
    CHECK_X86(LOAD_VARIABLE FOLLOW MEMBERS RETURN, 4, {0x10147, 0, 0x518, 16});
}

static void arm64_code_reaches_it_by_its_page(void **state G_GNUC_UNUSED)
{
    /* adrp x0, a page on; ldr x0, [x0, 8]; ldr x0, [x0]; cbz; ldr x0, [x0, 1328]; ldrb w0, [x0, 16]; ret */
    const uint32_t code[] = {0xb0000000, 0xf9400400, 0xf9400000, 0xb40000a0,
                             0xf9429800, 0x39404000, 0xd65f03c0};
    check(EM_AARCH64, code, sizeof(code), (struct load_chain){4, {0x11008, 0, 1328, 16}});
}

static void any_other_function_gives_nothing(void **state G_GNUC_UNUSED)
{
    CHECK_X86(LOAD_VARIABLE MEMBERS, 0);
    CHECK_X86(MEMBERS RETURN, 0);
    CHECK_X86(LOAD_VARIABLE LOAD_VARIABLE MEMBERS RETURN, 0);
    CHECK_X86(LOAD_VARIABLE MEMBERS MEMBERS RETURN, 0);
    CHECK_X86(LOAD_VARIABLE MEMBERS "\xff\xd0" RETURN, 0); /* call *%rax */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_code_reaches_its_variable_in_three_ways),
        cmocka_unit_test(arm64_code_reaches_it_by_its_page),
        cmocka_unit_test(any_other_function_gives_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
