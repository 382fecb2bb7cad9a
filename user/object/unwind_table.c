#include "object/unwind_table.h"

#include "object/elf/contents.h"
#include "object/go/rows.h"
#include "object/object_parts.h"
#include "object/unwind/cfi.h"
#include "object/unwind/inferred_rows.h"
#include "object/unwind/spared_registers.h"

#define COST_STACKS "stacks through it may be incomplete"

static void fill_from_cfi(struct row_list *rows, struct object_file *object, const struct elf_image *source,
                          const struct elf_section *section)
{
    if (!section)
        return;
    AUTO_ROW_LIST layer = row_list_over(rows->image, rows->rules);
    g_autoptr(GError) error = NULL;
    cfi_add_rows(&layer, source, section, &error);
    object_report(object, error, COST_STACKS);
    row_list_fill(rows, &layer);
}

/* Whether most of the file's code has no rule yet. */
static bool is_mostly_bare(const struct row_list *rows)
{
    const struct elf_section *text = elf_image_section(rows->image, ".text");
    uint64_t covered = 0;
    for (size_t i = 0; i + 1 < rows->count; i++)
        if (rows->rows[i].rule != RULE_NONE)
            covered += rows->rows[i + 1].file_offset - rows->rows[i].file_offset;
    return text && covered < text->size / 2;
}

static void fill_from_tables(struct row_list *rows, struct object_file *object)
{
    const struct elf_image *image = object->image;
    bool had_go_table = object->go_table != NULL;
    const struct go_table *go_table = object_go_table(object);
    if (go_table)
        go_add_rows(rows, go_table);
    fill_from_cfi(rows, object, image, elf_image_section(image, ".eh_frame"));
    g_autoptr(GError) error = NULL;
    if (!object_had_setback(object))
        cfi_fill_from_index(rows, &error);
    object_report(object, error, COST_STACKS);
    if (go_table) {
        /* Go's .debug_frame repeats its table, without the knowledge of which functions switch stacks. */
        if (!had_go_table)
            g_clear_pointer(&object->go_table, go_table_destroy);
        return;
    }
    /* Looking for a debug file may mean a download, so it is kept for files that need it. */
    if (!elf_debug_section(image, "frame") && !image->memory && is_mostly_bare(rows))
        image = object_debug_file(object);
    if (image)
        fill_from_cfi(rows, object, image, elf_debug_section(image, "frame"));
}

struct unwind_table *unwind_table_build(struct object_file *object, GError **error)
{
    const struct elf_image *image = object->image;
    if (image->word_size != 8 || (image->machine != EM_X86_64 && image->machine != EM_AARCH64)) {
        error_set(error, HEARTH_ERROR_FAILED, "%s is not code for x86-64 or arm64", object->path);
        return NULL;
    }
    AUTO(interner) rules = interner_create();
    AUTO_ROW_LIST rows = row_list_over(image, rules);
    bool is_intact = object_is_intact(object);
    if (is_intact)
        fill_from_tables(&rows, object);
    /* After a setback the table is not used, and most of the file would seem to need inferring. */
    if (is_intact && !object_had_setback(object)) {
        inferred_rows_fill(&rows);
        inferred_rows_mark_entry(&rows);
        spared_registers_mark(&rows);
    }
    g_autoptr(GError) overflow = NULL;
    if (rows.overflowed)
        error_set(&overflow, HEARTH_ERROR_FAILED, "it has too much code for an unwind table");
    object_report(object, overflow, COST_STACKS);

    struct unwind_table *table = g_new0(struct unwind_table, 1);
    table->row_count = rows.count;
    table->rows = g_renew(struct unwind_row, g_steal_pointer(&rows.rows), table->row_count);
    table->rule_count = interner_count(rules);
    table->rules = g_new(struct unwind_rule, table->rule_count);
    for (uint32_t i = 0; i < table->rule_count; i++)
        table->rules[i] = *(const struct unwind_rule *)interner_get(rules, i, NULL);
    return table;
}

void unwind_table_destroy(struct unwind_table *table)
{
    if (!table)
        return;
    g_free(table->rows);
    g_free(table->rules);
    g_free(table);
}
