#include "tests/unit/checks.h"

#include <glib.h>

#include "object/decode/instruction.h"

#define X86(bytes) instruction_skim(EM_X86_64, reader_over(bytes, sizeof(bytes) - 1))
#define ARM64(word) instruction_skim(EM_AARCH64, reader_over(&(uint32_t){word}, 4))

static bool runs_on(struct instruction instruction)
{
    return instruction_runs_on(&instruction);
}

static void x86_lengths_and_jumps(void **state G_GNUC_UNUSED)
{
    assert_int_equal(X86("\x49\xba\1\2\3\4\5\6\7\x08").length, 10);        /* movabs r10 */
    assert_int_equal(X86("\x66\xc7\x44\x24\x08\1\2").length, 7);           /* mov word [rsp + 8] */
    assert_int_equal(X86("\x62\xf1\xfe\x48\x6f\x44\x24\1").length, 8);     /* vmovdqu64 */
    assert_int_equal(X86("\x48\x8b\x84\x24\1").kind, INSTRUCTION_UNKNOWN); /* cut short */
    assert_int_equal(X86("\x7c\xf0").target, -14);
    assert_true(runs_on(X86("\x0f\x8c\0\0\0\0")));
    assert_true(runs_on(X86("\xc6\xf8\xff"))); /* xabort, which does nothing outside a transaction */
    assert_false(runs_on(X86("\x41\xff\xe2")));
    assert_true(X86("\x41\x85\x02").discards_load);
    assert_false(X86("\x85\xc0").discards_load);
}

static void arm64_jumps(void **state G_GNUC_UNUSED)
{
    const uint32_t back_if_less = 0x54ffffcb, poll = 0xb940015f, ret = 0xd65f03c0, dcps1 = 0xd4bbd5c1;
    assert_int_equal(ARM64(back_if_less).target, -8);
    assert_true(ARM64(poll).discards_load);
    assert_false(runs_on(ARM64(ret)));
    assert_false(runs_on(ARM64(dcps1)));
}

static void skimming_agrees_with_decoding(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 200000; i++) {
        uint32_t words[4];
        for (size_t j = 0; j < G_N_ELEMENTS(words); j++)
            words[j] = g_rand_int(random);
        struct reader code = reader_over(words, (size_t)g_rand_int_range(random, 0, sizeof words));
        struct instruction skimmed = instruction_skim(EM_X86_64, code),
                           whole = instruction_decode(EM_X86_64, code);
        assert_int_equal(skimmed.kind, whole.kind);
        assert_int_equal(skimmed.length, whole.length);
        assert_int_equal(skimmed.target, whole.target);
        assert_int_equal(skimmed.discards_load, whole.discards_load);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_lengths_and_jumps),
        cmocka_unit_test(arm64_jumps),
        cmocka_unit_test(skimming_agrees_with_decoding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
