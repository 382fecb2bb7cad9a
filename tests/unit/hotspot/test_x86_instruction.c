/* The walker's own decoder against Zydis, on seeded random instructions. */
#include "tests/unit/checks.h"

#include <glib.h>
#include <string.h>

#include "bpf/runtime/hotspot/x86_instruction.h"
#include "object/decode/instruction.h"

enum {
    TRIALS = 1000000
};

/* Bytes at random would seldom reach the longer opcodes. */
static void draw_code(GRand *random, uint8_t *code, size_t size)
{
    static const char *const prefixes[] = {"",     "",     "",     "\x66",        "\xf2",
                                           "\xf3", "\xf0", "\x64", "\x66\x66\x2e"};
    static const char *const rexes[] = {"", "", "", "\x41", "\x48", "\x4d"};
    static const char *const escapes[] = {"",         "",         "\x0f",     "\x0f\x38",
                                          "\x0f\x3a", "\xc5",     "\xc4\xe1", "\xc4\xe2",
                                          "\xc4\xe3", "\x62\xf1", "\x62\xf2", "\x62\xf3"};
    g_autofree char *start = g_strconcat(prefixes[g_rand_int(random) % G_N_ELEMENTS(prefixes)],
                                         rexes[g_rand_int(random) % G_N_ELEMENTS(rexes)],
                                         escapes[g_rand_int(random) % G_N_ELEMENTS(escapes)], NULL);
    size_t start_bytes = strlen(start);
    for (size_t i = 0; i < size; i++)
        code[i] = i < start_bytes ? (uint8_t)start[i] : (uint8_t)g_rand_int(random);
}

static bool decode_as_the_walker(uint64_t word, struct x86_instruction *instruction)
{
    *instruction = (struct x86_instruction){0};
    x86_decode_prefixes(word, instruction);
    x86_decode_escape(word, instruction);
    x86_decode_modrm(word, instruction);
    return x86_decode_length(instruction);
}

/* Forms that HotSpot never generates, and that the walker spends no instructions on. */
static bool is_foreign(const struct x86_instruction *ours, const uint8_t *code)
{
    enum {
        ADDRESS_SIZE = 0x67,
        EXTRQ = X86_ESCAPED + 0x78
    };
    bool has_short_address =
        ours->form == 'a' && memchr(code, ADDRESS_SIZE, ours->length - ours->immediate_bytes);
    bool is_narrow_call =
        ours->opcode == X86_CALL && ours->is_narrow; /* Intel and AMD differ on its length */
    return has_short_address || is_narrow_call || (ours->opcode == EXTRQ && ours->form == 'm');
}

static bool agree(const struct x86_instruction *ours, const struct instruction *reference)
{
    /* The walker takes any one path, so it need not know that a transaction may abort to another. */
    bool is_xbegin = ours->opcode == 0xc7 && ours->modrm == 0xf8;
    bool jumps = ours->form == 'j' || ours->form == 'J' || is_xbegin;
    bool stops = reference->kind == INSTRUCTION_RETURN || reference->kind == INSTRUCTION_TRAP;
    return ours->length == reference->length && jumps == instruction_jumps(reference) &&
           (ours->form == 'x') == stops;
}

static void what_both_decode_they_decode_alike(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int valid = 0, compared = 0, disagreements = 0;
    for (int i = 0; i < TRIALS; i++) {
        uint8_t code[INSTRUCTION_MAX_BYTES];
        draw_code(random, code, sizeof code);
        struct reader reader = reader_over(code, sizeof code);
        struct instruction reference = instruction_skim(EM_X86_64, reader);
        uint64_t word = reader_le(&reader, sizeof word);
        struct x86_instruction ours;
        valid += reference.kind != INSTRUCTION_UNKNOWN;
        if (reference.kind == INSTRUCTION_UNKNOWN || !decode_as_the_walker(word, &ours) ||
            is_foreign(&ours, code))
            continue;
        compared++;
        if (!agree(&ours, &reference)) {
            print_error("%016" G_GINT64_MODIFIER "x: %d bytes of form %c, but Zydis has %zu of kind %d\n",
                        GUINT64_SWAP_LE_BE(word), ours.length, ours.form, reference.length, reference.kind);
            disagreements++;
        }
    }
    assert_int_equal(disagreements, 0);
    assert_true(valid > TRIALS / 10);
    assert_true(compared > valid / 10 * 9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(what_both_decode_they_decode_alike)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
