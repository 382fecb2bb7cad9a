#include "object/unwind_marks.h"

#include "object/decode/instruction.h"
#include "object/functions.h"
#include "object/object_parts.h"
#include "object/unwind/cfi.h"

enum {
    MAX_PARTS = 256,
    MAX_PART_BYTES = 1 << 20,
    MAX_DECODED_BYTES = 4 << 20,
};

/* By offsets in the file. */
struct part {
    uint64_t start, end;
    uint32_t flags;
};

struct part_search {
    const struct elf_image *image;
    const struct unwind_table *table;
    const struct function_index *functions;
    GArray *parts;
};

static bool is_covered(const struct part_search *search, uint64_t offset)
{
    for (guint i = 0; i < search->parts->len; i++) {
        const struct part *part = &g_array_index(search->parts, struct part, i);
        if (offset >= part->start && offset < part->end)
            return true;
    }
    return false;
}

static void add_part(struct part_search *search, uint64_t address, uint64_t size, uint32_t flags)
{
    uint64_t offset;
    if (size && size <= MAX_PART_BYTES && search->parts->len < MAX_PARTS &&
        elf_image_offset_of(search->image, address, &offset) && offset < UINT32_MAX - size &&
        !is_covered(search, offset))
        g_array_append_vals(search->parts, &(struct part){offset, offset + size, flags}, 1);
}

static bool has_plain_frame(const struct unwind_rule *rule)
{
    return rule->kind == UNWIND_REGISTER || rule->kind == UNWIND_DEREFERENCE;
}

/* A jump to where there is no frame yet is a call of another function. */
static bool is_within_frame(const struct part_search *search, uint64_t offset)
{
    const struct unwind_table *table = search->table;
    size_t count = rows_up_to(table->rows, table->row_count, offset);
    const struct unwind_rule *rule = &table->rules[count ? table->rows[count - 1].rule : RULE_NONE];
    return has_plain_frame(rule) &&
           (rule->cfa_register != stack_pointer_of(search->image->machine) || rule->cfa_offset > 8);
}

static void follow_jump(struct part_search *search, uint64_t offset, uint32_t flags)
{
    uint64_t address;
    if (is_covered(search, offset) || !is_within_frame(search, offset) ||
        !elf_image_address_of(search->image, offset, &address))
        return;
    struct function_extent function = function_index_find(search->functions, address);
    add_part(search, function.address, function.size, flags);
}

static void follow_jumps(struct part_search *search, struct part part)
{
    g_autoptr(GBytes) bytes =
        elf_image_read_bytes(search->image, part.start, part.end - part.start, MAX_PART_BYTES);
    for (struct reader code = reader_over_bytes(bytes); reader_left(&code);) {
        struct instruction instruction = instruction_skim(search->image->machine, code);
        if (instruction.kind == INSTRUCTION_UNKNOWN)
            break;
        if (instruction_jumps(&instruction))
            follow_jump(search, part.start + code.position + (uint64_t)instruction.target, part.flags);
        reader_bytes(&code, instruction.length);
    }
}

static int compare_parts(const void *first, const void *second)
{
    const struct part *a = first, *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

static void append_row(GArray *rows, uint64_t offset, uint32_t rule)
{
    if (rows->len && g_array_index(rows, struct unwind_row, rows->len - 1).file_offset == offset)
        g_array_set_size(rows, rows->len - 1);
    if (!rows->len || g_array_index(rows, struct unwind_row, rows->len - 1).rule != rule)
        g_array_append_vals(rows, &(struct unwind_row){(uint32_t)offset, rule}, 1);
}

static uint32_t with_flags(struct interner *rules, uint32_t number, uint32_t flags)
{
    struct unwind_rule rule = *(const struct unwind_rule *)interner_get(rules, number, NULL);
    rule.flags |= flags;
    return has_plain_frame(&rule) || flags & UNWIND_ENGINE_CODE ? interner_add(rules, &rule, sizeof(rule))
                                                                : number;
}

/* The table has rows, and the parts are in order. */
static void apply_parts(struct unwind_table *table, const GArray *parts)
{
    AUTO(interner) rules = interner_create();
    for (size_t i = 0; i < table->rule_count; i++)
        interner_add(rules, &table->rules[i], sizeof(table->rules[i]));
    GArray *rows =
        g_array_sized_new(FALSE, FALSE, sizeof(struct unwind_row), table->row_count + 2 * parts->len);
    const struct unwind_row *next = table->rows, *end = next + table->row_count;
    uint64_t reached = 0;
    for (guint i = 0; i < parts->len; i++) {
        const struct part *part = &g_array_index(parts, struct part, i);
        if (part->start < reached)
            continue;
        for (; next < end && next->file_offset <= part->start; next++)
            append_row(rows, next->file_offset, next->rule);
        append_row(rows, part->start, with_flags(rules, next[-1].rule, part->flags));
        for (; next < end && next->file_offset < part->end; next++)
            append_row(rows, next->file_offset, with_flags(rules, next->rule, part->flags));
        append_row(rows, part->end, next[-1].rule);
        reached = part->end;
    }
    for (; next < end; next++)
        append_row(rows, next->file_offset, next->rule);

    g_free(table->rows);
    table->row_count = rows->len;
    table->rows = (struct unwind_row *)g_array_free(rows, FALSE);
    table->rule_count = interner_count(rules);
    table->rules = g_renew(struct unwind_rule, table->rules, table->rule_count);
    for (uint32_t i = 0; i < table->rule_count; i++)
        table->rules[i] = *(const struct unwind_rule *)interner_get(rules, i, NULL);
}

void unwind_table_mark(struct unwind_table *table, struct object_file *object, const GArray *marks)
{
    if (!table->row_count)
        return;
    AUTO(function_index) functions = function_index_create(object);
    g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(struct part));
    struct part_search search = {object->image, table, functions, parts};
    for (guint i = 0; i < marks->len; i++) {
        const struct function_mark *mark = &g_array_index(marks, struct function_mark, i);
        add_part(&search, mark->address, mark->size, mark->flags);
    }
    for (uint64_t i = 0, decoded_bytes = 0; i < parts->len && decoded_bytes < MAX_DECODED_BYTES; i++) {
        struct part part = g_array_index(parts, struct part, i);
        follow_jumps(&search, part);
        decoded_bytes += part.end - part.start;
    }
    g_array_sort(parts, compare_parts);
    apply_parts(table, parts);
}

struct unwind_rule unwind_table_commonest_rule(const struct unwind_table *table, uint32_t flag)
{
    g_autofree uint32_t *bytes = g_new0(uint32_t, table->rule_count + 1);
    uint32_t commonest = RULE_NONE;
    for (size_t i = 0; i + 1 < table->row_count; i++) {
        uint32_t rule = table->rows[i].rule;
        if (table->rules[rule].flags & flag)
            bytes[rule] += table->rows[i + 1].file_offset - table->rows[i].file_offset;
        if (bytes[rule] > bytes[commonest])
            commonest = rule;
    }
    return commonest == RULE_NONE ? (struct unwind_rule){0} : table->rules[commonest];
}

/* The offsets of the longest stretch of code that has no rule. */
static struct part find_gap(const struct unwind_table *table, const struct object_file *object)
{
    uint64_t code_start, code_end;
    object_file_code_range(object, &code_start, &code_end);
    const struct elf_section *text = elf_image_section(object->image, ".text");
    if (text) {
        code_start = text->offset;
        code_end = text->offset + text->size;
    }
    struct part gap = {0};
    for (size_t i = 0; i + 1 < table->row_count; i++) {
        uint64_t start = MAX(table->rows[i].file_offset, code_start),
                 end = MIN(table->rows[i + 1].file_offset, code_end);
        if (table->rows[i].rule == RULE_NONE && start < end && end - start > gap.end - gap.start)
            gap = (struct part){start, end, 0};
    }
    return gap;
}

bool unwind_table_mark_gap(struct unwind_table *table, struct object_file *object, const GArray *marks)
{
    const struct function_mark *whole = &g_array_index(marks, struct function_mark, 0);
    struct part gap = find_gap(table, object);
    if (gap.end - gap.start < whole->size)
        return false;
    gap.flags = whole->flags;
    g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(struct part));
    g_array_append_val(parts, gap);
    apply_parts(table, parts);
    g_array_set_size(parts, 0);
    for (const struct function_mark *mark = whole + 1; mark < whole + marks->len; mark++) {
        uint64_t offset;
        if (mark->size && elf_image_offset_of(object->image, mark->address, &offset) && offset >= gap.start &&
            offset < gap.end)
            g_array_append_vals(
                parts, &(struct part){offset, offset + MIN(mark->size, gap.end - offset), mark->flags}, 1);
    }
    g_array_sort(parts, compare_parts);
    apply_parts(table, parts);
    return true;
}
