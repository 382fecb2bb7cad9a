/* Unwind rows from generated call frame information and code, and from real libraries beside libdw's. */
#include "tests/unit/object/elf_builder.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>

#include "object/object_parts.h"
#include "object/unwind/code_flow.h"
#include "tests/unit/find_rule.h"
#include "tests/unit/notices.h"

#define BYTES(...) (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})
#define ADVANCE(units) (DW_CFA_advance_loc | (units))
#define SAVED(number, slots) (DW_CFA_offset | (number)), (slots)

struct frames {
    struct elf_builder *builder;
    GByteArray *bytes;
};

static void put_32(GByteArray *bytes, uint64_t value)
{
    g_byte_array_append(bytes, (const uint8_t *)&value, 4);
}

static void put_common(GByteArray *bytes, const uint8_t *body, size_t size)
{
    put_32(bytes, size + 4);
    put_32(bytes, 0);
    g_byte_array_append(bytes, body, size);
}

static struct frames frames_begin(uint16_t machine)
{
    enum {
        RELATIVE = DW_EH_PE_pcrel | DW_EH_PE_sdata4,
        MINUS_8 = 0x78
    };
    struct frames frames = {elf_builder_create(machine), g_byte_array_new()};
    if (machine == EM_X86_64)
        put_common(frames.bytes, BYTES(1, 'z', 'R', 0, 1, MINUS_8, X86_64_RIP, 1, RELATIVE, DW_CFA_def_cfa,
                                       X86_64_RSP, 8, SAVED(X86_64_RIP, 1)));
    else
        put_common(frames.bytes,
                   BYTES(1, 'z', 'R', 0, 4, MINUS_8, ARM64_LR, 1, RELATIVE, DW_CFA_def_cfa, ARM64_SP, 0));
    return frames;
}

static void frames_add(struct frames frames, uint64_t text_offset, uint64_t size, const uint8_t *program,
                       size_t program_size)
{
    put_32(frames.bytes, 13 + program_size);
    put_32(frames.bytes, frames.bytes->len);
    put_32(frames.bytes,
           TEXT_ADDRESS + text_offset - elf_builder_next_address(frames.builder) - frames.bytes->len);
    put_32(frames.bytes, size);
    g_byte_array_append(frames.bytes, BYTES(0));
    g_byte_array_append(frames.bytes, program, program_size);
}

static struct unwind_table *frames_finish(struct frames frames)
{
    elf_builder_add(frames.builder, ".eh_frame", frames.bytes->data, frames.bytes->len);
    g_byte_array_unref(frames.bytes);
    AUTO(object_file) object = elf_builder_open(frames.builder);
    return unwind_table_build(object, NULL);
}

static void append_preserved(GString *text, const struct unwind_rule *rule)
{
    if (rule->flags & UNWIND_SAVED_FROM_BASE)
        g_string_append_printf(text, " from r%d", rule->saved_base);
    for (int i = 0; i < UNWIND_PRESERVED_REGISTERS; i++) {
        if (rule->saved >> i & 1)
            g_string_append_printf(text, " p%d%+d", i, 8 * rule->saved_words[i]);
        if (rule->lost >> i & 1)
            g_string_append_printf(text, " p%d?", i);
    }
}

static void append_rule(GString *text, const struct unwind_rule *rule)
{
    static const char *const kinds[] = {"none", "", "*", "*", "plt ", "signal", "outermost", "unsupported"};
    g_string_append(text, kinds[rule->kind]);
    if (rule->kind < UNWIND_REGISTER || rule->kind > UNWIND_PLT)
        return;
    g_string_append_printf(text, "r%d%+d", rule->cfa_register, rule->cfa_offset);
    if (rule->kind == UNWIND_INDEXED)
        g_string_append_printf(text, "+8*r%d", rule->index_register);
    if (rule->addend)
        g_string_append_printf(text, " and %d", rule->addend);
    g_string_append_printf(text, rule->flags & UNWIND_RA_IN_REGISTER ? " ra=r%d" : " ra%+d", rule->ra_offset);
    const char *fp_origin = rule->flags & UNWIND_FP_FROM_FP   ? "=*fp"
                            : rule->flags & UNWIND_FP_FROM_SP ? "=*sp"
                                                              : "";
    if (rule->flags & UNWIND_FP_IN_REGISTER)
        g_string_append_printf(text, " fp=r%d", rule->fp_offset);
    else if (rule->fp_offset || *fp_origin)
        g_string_append_printf(text, " fp%s%+d", fp_origin, rule->fp_offset);
    append_preserved(text, rule);
    if (rule->flags & UNWIND_CALLS_SPARE_REGISTERS)
        g_string_append(text, " spared");
}

/* Destroys the table. Offsets count from the start of .text. */
static void assert_rows(struct unwind_table *table, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 1; i < table->row_count; i++) {
        g_string_append_printf(text, "%s%x: ", i > 1 ? ", " : "", table->rows[i].file_offset - TEXT_OFFSET);
        append_rule(text, &table->rules[table->rows[i].rule]);
    }
    unwind_table_destroy(table);
    assert_string_equal(text->str, expected);
}

static void test_rows_are_sorted_and_merged(void **state G_GNUC_UNUSED)
{
    struct frames frames = frames_begin(EM_X86_64);
    frames_add(frames, 0x100, 0x10, BYTES(DW_CFA_nop));
    frames_add(frames, 0x20, 0x20,
               BYTES(ADVANCE(1), DW_CFA_def_cfa_offset, 16, SAVED(X86_64_RBP, 2), ADVANCE(3),
                     DW_CFA_def_cfa_register, X86_64_RBP, SAVED(X86_64_RBX, 3), ADVANCE(2), SAVED(12, 4),
                     ADVANCE(2), DW_CFA_remember_state, DW_CFA_def_cfa, X86_64_RSP, 8,
                     DW_CFA_restore | X86_64_RBP, DW_CFA_restore | X86_64_RBX, ADVANCE(1),
                     DW_CFA_restore_state));
    frames_add(frames, 0x10, 0x0c, BYTES(DW_CFA_nop));
    assert_rows(frames_finish(frames),
                "10: r7+8 ra-8, 21: r7+16 ra-8 fp-16, 24: r6+16 ra-8 fp-16 p0-24, "
                "26: r6+16 ra-8 fp-16 p0-24 p1-32, 28: r7+8 ra-8 p1-32, 29: r6+16 ra-8 fp-16 p0-24 p1-32, "
                "40: none, 100: r7+8 ra-8, 110: none");
}

static void test_expressions_and_odd_registers(void **state G_GNUC_UNUSED)
{
    struct frames frames = frames_begin(EM_X86_64);
    frames_add(frames, 0x00, 0x10,
               BYTES(DW_CFA_def_cfa_expression, 11, DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and,
                     DW_OP_lit11, DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus));
    frames_add(frames, 0x10, 0x10,
               BYTES(DW_CFA_def_cfa_expression, 3, DW_OP_breg6, 0x78, DW_OP_deref, DW_CFA_expression,
                     X86_64_RBP, 2, DW_OP_breg6, 0));
    frames_add(frames, 0x20, 0x10,
               BYTES(DW_CFA_def_cfa_expression, 5, DW_OP_breg7, 40, DW_OP_deref, DW_OP_plus_uconst, 8));
    frames_add(frames, 0x30, 0x10, BYTES(DW_CFA_def_cfa_offset, 0, DW_CFA_register, X86_64_RIP, 5));
    frames_add(frames, 0x40, 0x10, BYTES(DW_CFA_def_cfa_expression, 3, DW_OP_breg7, 0, DW_OP_neg));
    frames_add(frames, 0x50, 0x10, BYTES(DW_CFA_undefined, X86_64_RIP));
    assert_rows(frames_finish(frames),
                "0: plt r7+8 and 11 ra-8, 10: *r6-8 ra-8 fp=*fp+0, 20: *r7+40 and 8 ra-8, "
                "30: r7+0 ra=r5, 40: unsupported, 50: outermost, 60: none");
}

static void test_registers_that_are_saved_in_odd_places(void **state G_GNUC_UNUSED)
{
    struct frames frames = frames_begin(EM_X86_64);
    frames_add(frames, 0x00, 0x10,
               BYTES(DW_CFA_def_cfa_expression, 10, DW_OP_breg7, 8, DW_OP_breg9, 0, DW_OP_lit8, DW_OP_mul,
                     DW_OP_plus, DW_OP_deref, DW_OP_plus_uconst, 8));
    frames_add(frames, 0x10, 0x10,
               BYTES(DW_CFA_expression, X86_64_RBP, 2, DW_OP_breg7, 16, DW_CFA_expression, X86_64_RBX, 2,
                     DW_OP_breg7, 24, SAVED(12, 2), DW_CFA_register, 13, 8));
    frames_add(frames, 0x20, 0x10, BYTES(DW_CFA_register, X86_64_RBP, 11));
    assert_rows(frames_finish(frames),
                "0: *r7+8+8*r9 and 8 ra-8, 10: r7+8 ra-8 fp=*sp+16 from r7 p0+24 p1? p2?, "
                "20: r7+8 ra-8 fp=r11, 30: none");
}

static void test_a_scratch_register_is_spared_only_if_no_callee_writes_it(void **state G_GNUC_UNUSED)
{
    struct frames frames = frames_begin(EM_X86_64);
    /* Two callers of 40 and 50, and one through a pointer. At 40: inc ecx; ret. At 50: jmp 60. At 60: mul
     * ecx; ret. */
    g_autofree char *nops = g_strnfill(0x70, '\x90');
    elf_builder_put_code(frames.builder, 0, nops, 0x70);
    elf_builder_put_code(frames.builder, 0x00, BYTES(0xe8, 0x3b, 0, 0, 0, 0xc3));
    elf_builder_put_code(frames.builder, 0x10, BYTES(0xe8, 0x3b, 0, 0, 0, 0xc3));
    elf_builder_put_code(frames.builder, 0x20, BYTES(0xe8, 0x1b, 0, 0, 0, 0xff, 0xd1, 0xc3));
    elf_builder_put_code(frames.builder, 0x40, BYTES(0xff, 0xc1, 0xc3));
    elf_builder_put_code(frames.builder, 0x50, BYTES(0xeb, 0x0e));
    elf_builder_put_code(frames.builder, 0x60, BYTES(0xf7, 0xe1, 0xc3));
    for (uint8_t i = 0; i < 3; i++)
        frames_add(frames, 0x10ULL * i, 0x10, BYTES(DW_CFA_def_cfa, 0, 8 * (i + 1)));
    frames_add(frames, 0x30, 0x40, BYTES(DW_CFA_nop));
    assert_rows(frames_finish(frames),
                "0: r0+8 ra-8 spared, 10: r0+16 ra-8, 20: r0+24 ra-8, 30: r7+8 ra-8, 70: none");
}

/* As in libgcrypt's assembly. DWARF forbids it, but libgcc keeps the offset from before the expression. */
static void test_a_register_after_an_expression_has_the_earlier_offset(void **state G_GNUC_UNUSED)
{
    struct frames frames = frames_begin(EM_X86_64);
    frames_add(frames, 0, 0x10,
               BYTES(DW_CFA_def_cfa_offset, 56, ADVANCE(1), DW_CFA_def_cfa_expression, 5, DW_OP_breg7, 40,
                     DW_OP_deref, DW_OP_plus_uconst, 56, ADVANCE(1), DW_CFA_def_cfa_register, X86_64_RSP));
    assert_rows(frames_finish(frames), "0: r7+56 ra-8, 1: *r7+40 and 56 ra-8, 2: r7+56 ra-8, 10: none");
}

static void test_arm64_with_a_signed_return_address_and_a_large_frame(void **state G_GNUC_UNUSED)
{
    struct frames frames = frames_begin(EM_AARCH64);
    frames_add(frames, 0, TEXT_BYTES,
               BYTES(ADVANCE(1), DW_CFA_AARCH64_negate_ra_state, ADVANCE(1), DW_CFA_def_cfa_offset, 0x80,
                     0x80, 4, ADVANCE(1), SAVED(ARM64_FP, 0x80), 0x40, SAVED(ARM64_LR, 0xff), 0x3f));
    assert_rows(frames_finish(frames),
                "0: r31+0 ra=r30, 8: r31+65536 ra=r30, c: r31+65536 ra-65528 fp-65536, 1000: none");
}

static void test_damage_costs_only_its_own_rows(void **state G_GNUC_UNUSED)
{
    struct frames frames = frames_begin(EM_X86_64);
    frames_add(frames, 0x00, 0x10, BYTES(ADVANCE(4), DW_CFA_restore_state));
    frames_add(frames, 0x10, 0x10, BYTES(DW_CFA_def_cfa_offset, 32));
    put_32(frames.bytes, 0x7fffffff);
    struct notices notices = notices_catch();
    struct unwind_table *table = frames_finish(frames);
    g_autofree char *text = notices_release(notices);
    assert_rows(table, "0: r7+8 ra-8, 4: unsupported, 10: r7+32 ra-8, 20: none");
    assert_string_equal(text,
                        "hearth: /lib/libtest.so: its section .eh_frame is damaged, so stacks through it "
                        "may be incomplete\n");
}

static void test_x86_64_code_with_no_description(void **state G_GNUC_UNUSED)
{
    struct frames frames = frames_begin(EM_X86_64);
    /* test eax, eax; jne 1f; push rbp; call .; pop rbp; ret; nop; 1: ret. Then one that returns unbalanced.
     */
    elf_builder_put_code(
        frames.builder, 0,
        BYTES(0x85, 0xc0, 0x75, 9, 0x55, 0xe8, 0, 0, 0, 0, 0x5d, 0xc3, 0x90, 0xc3, 0x53, 0xc3));
    frames_add(frames, 0x100, 0x10, BYTES(DW_CFA_def_cfa_offset, 32));
    frames_add(frames, 0x140, 0x10, BYTES(DW_CFA_def_cfa_offset, 32));
    frames.builder->header.e_entry = TEXT_ADDRESS + 0x110;
    assert_rows(frames_finish(frames),
                "0: r7+8 ra-8, 5: r7+16 ra-8 fp-16, b: r7+8 ra-8, e: none, 100: r7+32 ra-8, "
                "110: outermost, 140: r7+32 ra-8, 150: none");
}

static void assert_followed(const uint8_t *code, size_t size, const char *expected)
{
    struct frames frames = frames_begin(EM_X86_64);
    elf_builder_put_code(frames.builder, 0, code, size);
    assert_rows(frames_finish(frames), expected);
}

static void test_an_aligned_stack_with_no_description(void **state G_GNUC_UNUSED)
{
    /* mov rax, rsp; and rsp, -32; push rax; xor eax, eax; pop rsp; ret */
    assert_followed(BYTES(0x48, 0x89, 0xe0, 0x48, 0x83, 0xe4, 0xe0, 0x50, 0x31, 0xc0, 0x5c, 0xc3),
                    "0: r7+8 ra-8, 7: r0+8 ra-8, 8: *r7+0 and 8 ra-8, b: r7+8 ra-8, c: none");
}

static void test_a_jump_through_a_table_with_no_description(void **state G_GNUC_UNUSED)
{
    /* push rbx; jmp rax; and the case: xor ebx, ebx; pop rbx; ret */
    assert_followed(BYTES(0x53, 0xff, 0xe0, 0x31, 0xdb, 0x5b, 0xc3),
                    "0: r7+8 ra-8, 1: r7+16 ra-8 p0-16, 6: r7+8 ra-8, 7: none");
}

static void test_a_call_that_never_returns_ends_its_function(void **state G_GNUC_UNUSED)
{
    /* push rax; call rax. Then xor ebx, ebx; ret, which does not keep rbx. */
    assert_followed(BYTES(0x50, 0xff, 0xd0, 0x31, 0xdb, 0xc3),
                    "0: r7+8 ra-8, 1: r7+16 ra-8, 3: r7+8 ra-8 p0?, 6: none");
}

static void test_a_description_that_the_code_belies(void **state G_GNUC_UNUSED)
{
    struct frames frames = frames_begin(EM_X86_64);
    elf_builder_put_code(frames.builder, 0, BYTES(0x53, 0x5b, 0xc3)); /* push rbx; pop rbx; ret */
    frames_add(frames, 0, 0x100, BYTES(DW_CFA_nop));
    assert_rows(frames_finish(frames), "0: r7+8 ra-8, 1: r7+16 ra-8 p0-16, 2: r7+8 ra-8, 3: none");
}

static void test_random_code_gives_ordered_rows_within_its_section(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) numbers = g_rand_new_with_seed(1);
    for (int round = 0; round < 200; round++) {
        struct frames frames = frames_begin(round % 2 ? EM_X86_64 : EM_AARCH64);
        uint32_t code[TEXT_BYTES / 4];
        for (size_t i = 0; i < G_N_ELEMENTS(code); i++)
            code[i] = g_rand_int(numbers);
        elf_builder_put_code(frames.builder, 0, code, sizeof(code));
        AUTO(unwind_table) table = frames_finish(frames);
        for (size_t i = 1; i < table->row_count; i++)
            assert_in_range(table->rows[i].file_offset, MAX(TEXT_OFFSET, table->rows[i - 1].file_offset + 1),
                            TEXT_OFFSET + TEXT_BYTES);
    }
}

static void test_a_long_start_with_no_description_is_outermost_to_its_call(void **state G_GNUC_UNUSED)
{
    struct frames frames = frames_begin(EM_X86_64);
    frames_add(frames, 0, 0x10, BYTES(DW_CFA_def_cfa_offset, 32));
    frames_add(frames, 0x140, 0x10, BYTES(DW_CFA_def_cfa_offset, 32));
    frames.builder->header.e_entry = TEXT_ADDRESS + 0x10;
    elf_builder_put_code(frames.builder, 0x34, BYTES(0xe8, 0, 0, 0, 0, 0xf4));
    assert_rows(frames_finish(frames), "0: r7+32 ra-8, 10: outermost, 3a: none, 140: r7+32 ra-8, 150: none");
}

static void test_arm64_code_with_no_description(void **state G_GNUC_UNUSED)
{
    /* stp x29, x30, [sp, #-32]!; mov x29, sp; bl .; ldp x29, x30, [sp], #32; ret. Then the signal trampoline.
     */
    static const uint32_t code[] = {0xa9be7bfd, 0x910003fd, 0x94000000, 0xa8c27bfd,
                                    0xd65f03c0, 0xd503201f, 0xd2801168, 0xd4000001};
    struct frames frames = frames_begin(EM_AARCH64);
    elf_builder_put_code(frames.builder, 0, code, sizeof(code));
    assert_rows(frames_finish(frames),
                "0: r31+0 ra=r30, 4: r31+32 ra-24 fp-32, 8: r29+32 ra-24 fp-32, 10: r31+0 ra=r30, 14: none, "
                "17: signal, 21: none");
}

/* Where libdw says that a register is saved, from the CFA; 0 if it says anything else. */
static int64_t libdw_slot(Dwarf_Frame *frame, int number)
{
    Dwarf_Op room[3];
    Dwarf_Op *operations = NULL;
    size_t count = 0;
    bool is_slot = dwarf_frame_register(frame, number, room, &operations, &count) == 0 && count == 2 &&
                   operations[0].atom == DW_OP_call_frame_cfa && operations[1].atom == DW_OP_plus_uconst;
    return is_slot ? (int64_t)operations[1].number : 0;
}

/* Whether libdw's rule is the one for a function's entry, and holds so far that the code may belie it. */
static bool may_be_forgotten(Dwarf_Frame *frame, const Dwarf_Op *cfa)
{
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    dwarf_frame_info(frame, &start, &end, NULL);
    return cfa->number2 <= 8 && end - start >= 128;
}

/* False where libdw has no plain rule to compare with. */
static bool compare_with_libdw(Dwarf_CFI *cfi, uint64_t address, const struct unwind_rule *rule)
{
    g_autofree Dwarf_Frame *frame = NULL;
    Dwarf_Op *cfa = NULL;
    size_t count = 0;
    if (dwarf_cfi_addrframe(cfi, address, &frame) != 0 || dwarf_frame_cfa(frame, &cfa, &count) != 0 ||
        count != 1 || cfa->atom != DW_OP_bregx || rule->kind == UNWIND_OUTERMOST ||
        rule->kind == UNWIND_UNSUPPORTED || (may_be_forgotten(frame, cfa) && rule->cfa_offset > 8))
        return false;
    /* longjmp's rule is for where it is going. */
    if (rule->flags & UNWIND_RA_IN_REGISTER && rule->flags & UNWIND_FP_IN_REGISTER)
        return false;
    int return_register = dwarf_frame_info(frame, NULL, NULL, NULL);
    bool is_x86 = return_register == X86_64_RIP;
    assert_int_equal(rule->kind, UNWIND_REGISTER);
    assert_int_equal(rule->cfa_register, cfa->number);
    assert_int_equal(rule->cfa_offset, cfa->number2);
    assert_int_equal(rule->flags & UNWIND_RA_IN_REGISTER ? 0 : rule->ra_offset,
                     libdw_slot(frame, return_register));
    if (!(rule->flags & (UNWIND_FP_FROM_FP | UNWIND_FP_FROM_SP | UNWIND_FP_IN_REGISTER)))
        assert_int_equal(rule->fp_offset, libdw_slot(frame, is_x86 ? X86_64_RBP : ARM64_FP));
    for (int number = 0; number < ARM64_SP && !(rule->flags & UNWIND_SAVED_FROM_BASE); number++) {
        uint64_t index = preserved_index_of(is_x86 ? EM_X86_64 : EM_AARCH64, number);
        if (index != UNWIND_NOT_PRESERVED)
            assert_int_equal(8 * rule->saved_words[index], libdw_slot(frame, number));
    }
    return true;
}

static int compare_library(struct dl_phdr_info *library, size_t size G_GNUC_UNUSED, void *compared)
{
    AUTO_FD fd = open(library->dlpi_name, O_RDONLY);
    if (fd < 0)
        return 0;
    AUTO(object_file) object = object_file_open(dup(fd), library->dlpi_name, -1, NULL);
    AUTO(unwind_table) table = unwind_table_build(object, NULL);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
    for (size_t i = 0; cfi && i + 1 < table->row_count; i++) {
        const uint32_t ends[] = {table->rows[i].file_offset, table->rows[i + 1].file_offset - 1};
        assert_true(ends[0] <= ends[1] && table->rows[i].rule != table->rows[i + 1].rule);
        uint64_t address = 0;
        if (object_file_address_of(object, ends[i % 2], &address))
            *(size_t *)compared += compare_with_libdw(cfi, address, &table->rules[table->rows[i].rule]);
    }
    dwarf_cfi_end(cfi);
    elf_end(elf);
    return 0;
}

static void test_the_loaded_libraries_agree_with_libdw(void **state G_GNUC_UNUSED)
{
    size_t compared = 0;
    elf_version(EV_CURRENT);
    dl_iterate_phdr(compare_library, &compared);
    print_message("%zu rows compared\n", compared);
    assert_true(compared > 20000);
}

/* A compiler's descriptions are the truth for code that is followed as if it had none. */
static void test_following_a_real_library_agrees_with_its_descriptions(void **state G_GNUC_UNUSED)
{
    Dl_info glib;
    assert_true(dladdr(g_get_prgname, &glib));
    AUTO(object_file) object = object_file_open(open(glib.dli_fname, O_RDONLY), glib.dli_fname, -1, NULL);
    AUTO(unwind_table) table = unwind_table_build(object, NULL);
    const struct elf_section *text = elf_image_section(object->image, ".text");
    g_autoptr(GBytes) code = elf_image_read_bytes(object->image, text->offset, text->size, SIZE_MAX);
    AUTO(interner) rules = interner_create();
    AUTO_ROW_LIST rows = row_list_over(object->image, rules);
    code_flow_add_rows(&rows, text->address, reader_over_bytes(code));

    size_t agreeing = 0;
    size_t differing = 0;
    for (size_t i = 0; i + 1 < rows.count; i++) {
        const struct unwind_rule *followed = interner_get(rules, rows.rows[i].rule, NULL);
        const struct unwind_rule *described = unwind_table_find(table, rows.rows[i].file_offset);
        if (followed->kind == described->kind && followed->cfa_register == described->cfa_register)
            *(followed->cfa_offset == described->cfa_offset ? &agreeing : &differing) += 1;
    }
    print_message("%zu rows agree and %zu differ\n", agreeing, differing);
    assert_true(agreeing > 5000 && differing < agreeing / 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rows_are_sorted_and_merged),
        cmocka_unit_test(test_expressions_and_odd_registers),
        cmocka_unit_test(test_a_register_after_an_expression_has_the_earlier_offset),
        cmocka_unit_test(test_arm64_with_a_signed_return_address_and_a_large_frame),
        cmocka_unit_test(test_damage_costs_only_its_own_rows),
        cmocka_unit_test(test_x86_64_code_with_no_description),
        cmocka_unit_test(test_registers_that_are_saved_in_odd_places),
        cmocka_unit_test(test_a_scratch_register_is_spared_only_if_no_callee_writes_it),
        cmocka_unit_test(test_an_aligned_stack_with_no_description),
        cmocka_unit_test(test_a_jump_through_a_table_with_no_description),
        cmocka_unit_test(test_a_call_that_never_returns_ends_its_function),
        cmocka_unit_test(test_a_description_that_the_code_belies),
        cmocka_unit_test(test_random_code_gives_ordered_rows_within_its_section),
        cmocka_unit_test(test_a_long_start_with_no_description_is_outermost_to_its_call),
        cmocka_unit_test(test_arm64_code_with_no_description),
        cmocka_unit_test(test_the_loaded_libraries_agree_with_libdw),
        cmocka_unit_test(test_following_a_real_library_agrees_with_its_descriptions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
