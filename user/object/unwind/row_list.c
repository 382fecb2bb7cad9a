#include "object/unwind/row_list.h"

#define CODE_ALIGNMENT 16
#define MAX_RULES ((uint32_t)1 << 16)

static bool fits_32_bits(int64_t value)
{
    return value >= INT32_MIN && value <= INT32_MAX;
}

struct unwind_rule rule_from_layout(const struct frame_layout *layout)
{
    if (layout->cfa_register > ARM64_SP || !fits_32_bits(layout->cfa_offset) ||
        !fits_32_bits(layout->ra_offset) || !fits_32_bits(layout->fp_offset))
        return (struct unwind_rule){.kind = UNWIND_UNSUPPORTED};
    return (struct unwind_rule){
        .kind = UNWIND_REGISTER,
        .cfa_register = (uint8_t)layout->cfa_register,
        .cfa_offset = (int32_t)layout->cfa_offset,
        .ra_offset = (int32_t)(layout->ra_offset ? layout->ra_offset : ARM64_LR),
        .fp_offset = (int32_t)layout->fp_offset,
        .flags = layout->ra_offset ? 0 : UNWIND_RA_IN_REGISTER,
    };
}

void rule_save_register(struct unwind_rule *rule, uint64_t index, int64_t offset)
{
    if (offset % 8 || offset / 8 < INT16_MIN || offset / 8 > INT16_MAX) {
        rule->lost |= 1U << index;
        return;
    }
    rule->saved |= 1U << index;
    rule->saved_words[index] = (int16_t)(offset / 8);
}

struct row_list row_list_over(const struct elf_image *image, struct interner *rules)
{
    interner_add(rules, &(struct unwind_rule){.kind = UNWIND_NONE}, sizeof(struct unwind_rule));
    return (struct row_list){.image = image, .rules = rules};
}

void row_list_clear(struct row_list *list)
{
    if (list->capacity)
        memory_pool_give_back(list->image->pool, list->capacity * sizeof(*list->rows));
    g_clear_pointer(&list->rows, g_free);
    list->count = 0;
    list->capacity = 0;
}

static bool make_room(struct row_list *list, size_t row_count)
{
    if (list->count + row_count <= list->capacity)
        return true;
    size_t more = MAX(row_count, MAX(256, list->capacity / 4));
    if (!elf_image_take_memory(list->image, more * sizeof(*list->rows)))
        return false;
    list->capacity += more;
    list->rows = g_renew(struct unwind_row, list->rows, list->capacity);
    return true;
}

/* From `offset` on, which is not before the last row, `rule` holds. */
static void switch_rule(struct row_list *list, uint32_t offset, uint32_t rule)
{
    if (list->count > 0 && list->rows[list->count - 1].file_offset == offset)
        list->count--;
    if (list->count > 0 && list->rows[list->count - 1].rule == rule)
        return;
    g_assert(list->rows && list->count < list->capacity);
    list->rows[list->count++] = (struct unwind_row){offset, rule};
}

/* Whether only alignment lies between the last rule and an equal one. Bridging it saves two rows for most
 * functions. */
static bool is_padding(const struct row_list *list, uint64_t start, uint32_t rule)
{
    return list->count >= 2 && list->rows[list->count - 2].rule == rule && start % CODE_ALIGNMENT == 0 &&
           start - list->rows[list->count - 1].file_offset < CODE_ALIGNMENT;
}

void row_list_add(struct row_list *list, uint64_t start, uint64_t end, struct unwind_rule rule)
{
    if (!list->segment || start - list->segment->address >= list->segment->file_size)
        list->segment = elf_image_segment_at(list->image, start);
    const struct elf_segment *segment = list->segment;
    if (start >= end || !segment || !(segment->flags & PF_X) || segment->offset > UINT32_MAX)
        return;
    uint64_t reached = list->count ? list->rows[list->count - 1].file_offset : 0;
    uint64_t from = MAX(reached, MIN(start - segment->address, UINT32_MAX) + segment->offset);
    uint64_t to = MIN(MIN(end - segment->address, segment->file_size), UINT32_MAX) + segment->offset;
    if (from >= to || list->lacks_memory)
        return;
    if (to > UINT32_MAX || list->count >= ROW_LIST_MAX_ROWS || interner_count(list->rules) >= MAX_RULES) {
        list->overflowed = true;
        return;
    }
    list->lacks_memory = !make_room(list, 3);
    if (list->lacks_memory)
        return;
    uint32_t number = interner_add(list->rules, &rule, sizeof(rule));
    if (list->count == 0)
        switch_rule(list, 0, RULE_NONE);
    switch_rule(list, (uint32_t)(is_padding(list, from, number) ? reached : from), number);
    switch_rule(list, (uint32_t)to, RULE_NONE);
}

void row_list_fill(struct row_list *list, struct row_list *filler)
{
    list->overflowed |= filler->overflowed;
    if (filler->count == 0)
        return;
    AUTO_ROW_LIST first = *list;
    list->rows = NULL;
    list->count = list->capacity = 0;
    if (first.count == 0) {
        list->rows = g_steal_pointer(&filler->rows);
        list->count = filler->count;
        list->capacity = filler->capacity;
        filler->count = filler->capacity = 0;
        return;
    }
    list->lacks_memory = !make_room(list, first.count + filler->count);
    uint32_t first_rule = RULE_NONE;
    uint32_t filler_rule = RULE_NONE;
    for (size_t i = 0, j = 0; !list->lacks_memory && (i < first.count || j < filler->count);) {
        bool take_first = j == filler->count ||
                          (i < first.count && first.rows[i].file_offset <= filler->rows[j].file_offset);
        struct unwind_row row = take_first ? first.rows[i++] : filler->rows[j++];
        *(take_first ? &first_rule : &filler_rule) = row.rule;
        switch_rule(list, row.file_offset, first_rule != RULE_NONE ? first_rule : filler_rule);
    }
    row_list_clear(filler);
}

size_t rows_up_to(const struct unwind_row *rows, size_t count, uint64_t file_offset)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (rows[middle].file_offset <= file_offset)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}
