#include "object/unwind/spared_registers.h"

#include "object/decode/instruction.h"

#define MAX_ROW_BYTES (64 << 10)
#define MAX_INSTRUCTIONS_PER_FILE 200000

struct search {
    const struct elf_image *image;
    size_t instructions_left;
};

static uint32_t bit_if_scratch(uint16_t machine, uint32_t number)
{
    /* A call itself overwrites the link register. */
    bool lasts_or_is_lost = number >= INSTRUCTION_REGISTERS || number == stack_pointer_of(machine) ||
                            number == frame_pointer_of(machine) || number == ARM64_LR ||
                            preserved_index_of(machine, number) != UNWIND_NOT_PRESERVED;
    return lasts_or_is_lost ? 0 : 1U << number;
}

static uint32_t scratch_registers_of(uint16_t machine, const struct unwind_rule *rule)
{
    if (rule->kind != UNWIND_REGISTER && rule->kind != UNWIND_DEREFERENCE && rule->kind != UNWIND_INDEXED)
        return 0;
    return bit_if_scratch(machine, rule->cfa_register) |
           (rule->kind == UNWIND_INDEXED ? bit_if_scratch(machine, rule->index_register) : 0) |
           (rule->flags & UNWIND_RA_IN_REGISTER ? bit_if_scratch(machine, (uint32_t)rule->ra_offset) : 0) |
           (rule->flags & UNWIND_FP_IN_REGISTER ? bit_if_scratch(machine, (uint32_t)rule->fp_offset) : 0);
}

static struct instruction decode_at(struct search *search, uint64_t offset)
{
    uint8_t code[INSTRUCTION_MAX_BYTES];
    size_t size = offset < search->image->size ? MIN(sizeof(code), search->image->size - offset) : 0;
    if (search->instructions_left == 0 || !elf_image_read(search->image, offset, code, size))
        return (struct instruction){.kind = INSTRUCTION_UNKNOWN};
    search->instructions_left--;
    return instruction_decode(search->image->machine, reader_over(code, size));
}

/* `pending` has the offsets at which to begin. */
static bool leave_alone(struct search *search, GArray *pending, uint32_t registers)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < pending->len; i++) {
        uint64_t offset = g_array_index(pending, uint64_t, i);
        while (g_hash_table_add(seen, GSIZE_TO_POINTER(offset))) {
            struct instruction instruction = decode_at(search, offset);
            if (instruction.written & registers || instruction.kind == INSTRUCTION_UNKNOWN ||
                instruction.kind == INSTRUCTION_INDIRECT_CALL ||
                instruction.kind == INSTRUCTION_INDIRECT_JUMP)
                return false;
            if (instruction.target)
                g_array_append_vals(pending, &(uint64_t){offset + (uint64_t)instruction.target}, 1);
            if (!instruction_runs_on(&instruction))
                break;
            offset += instruction.length;
        }
    }
    return true;
}

/* False too when there are no calls, so that no rule is added in vain. */
static bool calls_spare(struct search *search, uint64_t start, uint64_t end, uint32_t registers)
{
    g_autoptr(GArray) callees = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (uint64_t offset = start; offset < MIN(end, start + MAX_ROW_BYTES);) {
        struct instruction instruction = decode_at(search, offset);
        if (instruction.kind == INSTRUCTION_UNKNOWN || instruction.kind == INSTRUCTION_INDIRECT_CALL)
            return false;
        if (instruction.kind == INSTRUCTION_CALL)
            g_array_append_vals(callees, &(uint64_t){offset + (uint64_t)instruction.target}, 1);
        offset += instruction.length;
    }
    return end - start <= MAX_ROW_BYTES && callees->len > 0 && leave_alone(search, callees, registers);
}

void spared_registers_mark(struct row_list *rows)
{
    struct search search = {rows->image, MAX_INSTRUCTIONS_PER_FILE};
    uint32_t rule_count = interner_count(rows->rules);
    g_autofree uint32_t *scratch = g_new(uint32_t, rule_count);
    for (uint32_t i = 0; i < rule_count; i++)
        scratch[i] = scratch_registers_of(rows->image->machine, interner_get(rows->rules, i, NULL));
    for (size_t i = 0; i + 1 < rows->count; i++) {
        struct unwind_row *row = &rows->rows[i];
        if (!scratch[row->rule] ||
            !calls_spare(&search, row->file_offset, row[1].file_offset, scratch[row->rule]))
            continue;
        struct unwind_rule rule = *(const struct unwind_rule *)interner_get(rows->rules, row->rule, NULL);
        rule.flags |= UNWIND_CALLS_SPARE_REGISTERS;
        row->rule = interner_add(rows->rules, &rule, sizeof(rule));
    }
}
