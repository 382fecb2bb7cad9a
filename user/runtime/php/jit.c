#include "runtime/php/jit.h"

#include "include/runtime/php/layout.h"
#include "object/decode/instruction.h"

#define SHIFT(words) (1ULL << (words))

/* On x86-64 the code runs at the loop's own stack pointer. Stubs and branches push a word or two. A trace's
 * exit saves 32 registers, beside its number and any padding. */
#define OPCACHE_SHIFTS (SHIFT(0) | SHIFT(1) | SHIFT(2) | SHIFT(32) | SHIFT(33) | SHIFT(34))

static void describe_callers(const struct mapping *mapping, struct jit_code *code)
{
    code->callers_start = mapping->start;
    code->callers_end = mapping->end;
}

/* The hybrid loop jumps to opcache's code, which is the only shared memory that PHP executes. */
static void describe_opcache(const struct interpreting_process *process, struct jit_code *code)
{
    const struct php_layout *layout = (const void *)process->layout->own;
    code->rule = process->layout->loop_rule;
    if (layout->opline_place != PHP_OPLINE_IN_REGISTER || code->rule.kind != UNWIND_REGISTER)
        return;
    for (size_t i = 0; i < process->mapping_count; i++) {
        const struct mapping *mapping = &process->mappings[i];
        if (mapping->is_shared && mapping->end - mapping->start > code->end - code->start) {
            code->start = mapping->start;
            code->end = mapping->end;
        }
    }
    describe_callers(process->interpreter, code);
    /* On arm64 it moves the stack pointer, and leaves the loop's frame pointer alone. */
    if (HOST_MACHINE == EM_AARCH64 && code->rule.cfa_register == ARM64_SP) {
        code->rule.cfa_register = ARM64_FP;
        code->rule.cfa_offset = -code->rule.fp_offset;
    }
    code->shifts =
        code->rule.cfa_register == X86_64_RSP && HOST_MACHINE == EM_X86_64 ? OPCACHE_SHIFTS : SHIFT(0);
}

/* False if the process has no PCRE2 that generates code. */
static bool find_pcre(const struct interpreting_process *process, struct jit_code *code)
{
    const struct php_layout *layout = (const void *)process->layout->own;
    code->callers_start =
        process->interpreter->start - process->interpreter->file_offset + layout->pcre_offset;
    code->callers_end = code->callers_start + layout->pcre_bytes;
    for (size_t i = 0; !layout->pcre_bytes && i < process->mapping_count; i++) {
        const struct mapping *mapping = &process->mappings[i];
        if (mapping->file && strstr(mapping->file->reference.path, "/libpcre2-8."))
            describe_callers(mapping, code);
    }
    return code->callers_end > code->callers_start;
}

/* Each expression has a frame of its own size. But on x86-64 all keep their argument in rbp, or at first in
 * rbx, and that points a few words into the frame of pcre2_jit_match. Before that they push rbx, r15, r14,
 * r13 and rbp, and may push r12. */
static void describe_pcre(const struct interpreting_process *process, struct jit_code codes[3])
{
    enum {
        MOST_WORDS_BELOW_ARGUMENT = 8,
        PUSHED_WORDS = 6,
        ALL_PRESERVED = 0x1f,
        R12 = 0x2
    };
    struct jit_code *body = &codes[0], *beginning = &codes[1], *pushing = &codes[2];
    if (HOST_MACHINE != EM_X86_64 || !find_pcre(process, body))
        return;
    body->end = UINT64_MAX;
    *pushing = *body;
    body->shifts = SHIFT(MOST_WORDS_BELOW_ARGUMENT + 1) - 1;
    body->rule = (struct unwind_rule){.kind = UNWIND_REGISTER,
                                      .cfa_register = X86_64_RBP,
                                      .cfa_offset = -8 * MOST_WORDS_BELOW_ARGUMENT,
                                      .ra_offset = -8,
                                      .fp_offset = -48,
                                      .saved = ALL_PRESERVED & ~R12,
                                      .lost = R12,
                                      .saved_words = {-2, 0, -5, -4, -3}};
    *beginning = *body;
    beginning->rule.cfa_register = X86_64_RBX;
    pushing->shifts = SHIFT(PUSHED_WORDS + 1) - 1;
    pushing->rule = (struct unwind_rule){.kind = UNWIND_REGISTER,
                                         .cfa_register = X86_64_RSP,
                                         .cfa_offset = 8,
                                         .ra_offset = -8,
                                         .lost = ALL_PRESERVED};
}

void php_describe_jit(const struct interpreting_process *process, struct jit_code codes[JIT_CODES])
{
    describe_opcache(process, &codes[0]);
    describe_pcre(process, &codes[1]);
}
