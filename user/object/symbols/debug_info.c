#include "object/symbols/debug_info.h"

#include <dwarf.h>

#include "object/symbols/dwarf_copy.h"

/* Bounds on what damaged DWARF can make a walk of its tree do. */
#define MAX_NESTING 256
#define MAX_RANGES ((size_t)4 << 20)
#define MAX_STEPS_PER_INDEX ((size_t)16 << 20)
#define MAX_STEPS_PER_LOOKUP ((size_t)1 << 20)
/* Ranges seldom overlap, but merged functions and discarded code can make them. */
#define MAX_OVERLAPS 8
/* Roughly what libdw keeps for each row of a line table, and for a unit's abbreviations and files. */
#define LIBDW_BYTES_PER_LINE 56
#define LIBDW_BYTES_PER_UNIT 1024

struct code_range {
    uint64_t start;
    uint64_t end;
    Dwarf_Off die;
};

struct debug_info {
    struct dwarf_copy *own;
    struct dwarf_copy *shared;
    GArray *units;         /* struct code_range */
    GHashTable *functions; /* a unit's offset -> GArray of struct code_range */
    size_t index_bytes;
};

static int compare_ranges(const void *left, const void *right)
{
    const struct code_range *a = left;
    const struct code_range *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static void add_ranges(GArray *ranges, Dwarf_Die *die, size_t *steps_left)
{
    Dwarf_Addr base = 0;
    struct code_range range = {.die = dwarf_dieoffset(die)};
    for (ptrdiff_t next = 0; *steps_left > 0 && ranges->len < MAX_RANGES; --*steps_left) {
        next = dwarf_ranges(die, next, &base, &range.start, &range.end);
        if (next <= 0)
            return;
        /* Linkers leave the code that they discarded at address 0 or 1. */
        if (range.start > 1 && range.start < range.end)
            g_array_append_val(ranges, range);
    }
}

static const struct code_range *find_range(const GArray *ranges, uint64_t address)
{
    size_t low = 0;
    for (size_t high = ranges->len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (g_array_index(ranges, struct code_range, middle).start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t back = 1; back <= low && back <= MAX_OVERLAPS; back++)
        if (address < g_array_index(ranges, struct code_range, low - back).end)
            return &g_array_index(ranges, struct code_range, low - back);
    return NULL;
}

/* .debug_aranges would be quicker, but clang does not write it. */
static bool index_units(struct debug_info *info, GError **error)
{
    size_t steps_left = MAX_STEPS_PER_INDEX;
    size_t header_size = 0;
    int status = 0;
    for (Dwarf_Off offset = 0, next = 0; status == 0; offset = next) {
        status = dwarf_nextcu(info->own->dwarf, offset, &next, &header_size, NULL, NULL, NULL);
        Dwarf_Die unit;
        if (status == 0 && (next <= offset || !dwarf_offdie(info->own->dwarf, offset + header_size, &unit)))
            status = -1;
        if (status == 0)
            add_ranges(info->units, &unit, &steps_left);
        info->index_bytes += LIBDW_BYTES_PER_UNIT;
    }
    g_array_sort(info->units, compare_ranges);
    info->index_bytes += info->units->len * sizeof(struct code_range);
    return status > 0 || fail(error, "its DWARF is damaged");
}

struct debug_info *debug_info_load(const struct elf_image *image, const struct elf_image *shared,
                                   size_t max_bytes, GError **error)
{
    struct dwarf_copy *own = dwarf_copy_open(image, max_bytes, error);
    if (!own)
        return NULL;
    struct debug_info *info = g_new0(struct debug_info, 1);
    info->own = own;
    info->shared = shared ? dwarf_copy_open(shared, max_bytes - MIN(max_bytes, own->size), NULL) : NULL;
    if (info->shared)
        dwarf_setalt(own->dwarf, info->shared->dwarf);
    info->units = g_array_new(FALSE, FALSE, sizeof(struct code_range));
    info->functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    if (!index_units(info, error))
        g_clear_pointer(&info, debug_info_destroy);
    return info;
}

void debug_info_destroy(struct debug_info *info)
{
    if (!info)
        return;
    g_hash_table_unref(info->functions);
    g_array_unref(info->units);
    dwarf_copy_destroy(info->own);
    dwarf_copy_destroy(info->shared);
    g_free(info);
}

size_t debug_info_memory_bytes(const struct debug_info *info)
{
    return info ? info->own->size + (info->shared ? info->shared->size : 0) + info->index_bytes : 0;
}

static bool may_hold_functions(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_class_type ||
           tag == DW_TAG_structure_type || tag == DW_TAG_union_type || tag == DW_TAG_subprogram ||
           tag == DW_TAG_lexical_block;
}

static void index_functions(GArray *ranges, Dwarf_Die *unit)
{
    Dwarf_Die path[MAX_NESTING];
    size_t steps_left = MAX_STEPS_PER_INDEX;
    size_t depth = dwarf_child(unit, &path[0]) == 0 ? 1 : 0;
    while (depth > 0 && steps_left > 0) {
        steps_left--;
        Dwarf_Die *die = &path[depth - 1];
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_subprogram)
            add_ranges(ranges, die, &steps_left);
        if (depth < MAX_NESTING && may_hold_functions(tag) && dwarf_child(die, &path[depth]) == 0) {
            depth++;
            continue;
        }
        while (depth > 0 && dwarf_siblingof(&path[depth - 1], &path[depth - 1]) != 0)
            depth--;
    }
    g_array_sort(ranges, compare_ranges);
}

static const GArray *functions_of(struct debug_info *info, Dwarf_Die *unit)
{
    gpointer key = unit->addr;
    GArray *ranges = g_hash_table_lookup(info->functions, key);
    if (ranges)
        return ranges;
    ranges = g_array_new(FALSE, FALSE, sizeof(struct code_range));
    index_functions(ranges, unit);
    g_hash_table_insert(info->functions, key, ranges);

    Dwarf_Lines *lines = NULL;
    size_t line_count = 0;
    if (dwarf_getsrclines(unit, &lines, &line_count) == 0)
        info->index_bytes += line_count * LIBDW_BYTES_PER_LINE;
    info->index_bytes += ranges->len * sizeof(struct code_range);
    return ranges;
}

static const char *function_name(Dwarf_Die *die)
{
    static const unsigned attributes[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    Dwarf_Attribute attribute;
    const char *linked = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++) {
        const char *name = dwarf_formstring(dwarf_attr_integrate(die, attributes[i], &attribute));
        /* In C a linkage name is an assembler label, such as glibc's __GI_ aliases, and the worse name. */
        if (name &&
            (attributes[i] == DW_AT_name || g_str_has_prefix(name, "_Z") || g_str_has_prefix(name, "_R")))
            return name;
        linked = linked ? linked : name;
    }
    return linked;
}

static void set_call_site(struct source_place *caller, Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    Dwarf_Files *files = NULL;
    size_t file_count = 0;
    if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &number) == 0)
        caller->line = (uint32_t)number;
    if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &number) == 0 &&
        dwarf_getsrcfiles(unit, &files, &file_count) == 0 && number < file_count)
        caller->file = dwarf_filesrc(files, number, NULL, NULL);
}

static bool is_block(int tag)
{
    return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

/* Moves `scope` down to the inlined call in it that holds the address. GCC's blocks may overlap, so the first
 * that holds the address need not be the one with the call. */
static bool enter_inlined_call(Dwarf_Die *scope, uint64_t address, size_t *steps_left)
{
    Dwarf_Die path[MAX_NESTING];
    size_t depth = dwarf_child(scope, &path[0]) == 0 ? 1 : 0;
    while (depth > 0 && *steps_left > 0) {
        --*steps_left;
        Dwarf_Die *die = &path[depth - 1];
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(die, address) == 1) {
            *scope = *die;
            return true;
        }
        if (depth < MAX_NESTING && is_block(tag) && dwarf_haspc(die, address) == 1 &&
            dwarf_child(die, &path[depth]) == 0) {
            depth++;
            continue;
        }
        while (depth > 0 && dwarf_siblingof(&path[depth - 1], &path[depth - 1]) != 0)
            depth--;
    }
    return false;
}

/* Adds the function and what is inlined into it, outermost first. */
static void add_functions(struct source_places *found, Dwarf_Die *unit, Dwarf_Die scope, uint64_t address)
{
    size_t steps_left = MAX_STEPS_PER_LOOKUP;
    found->places[0].function = function_name(&scope);
    while (found->count < MAX_SOURCE_PLACES && enter_inlined_call(&scope, address, &steps_left)) {
        set_call_site(&found->places[found->count - 1], unit, &scope);
        found->places[found->count++] = (struct source_place){.function = function_name(&scope)};
    }
}

void debug_info_find(struct debug_info *info, uint64_t address, struct source_places *found)
{
    found->count = 0;
    const struct code_range *range = find_range(info->units, address);
    Dwarf_Die unit;
    if (!range || !dwarf_offdie(info->own->dwarf, range->die, &unit))
        return;

    found->places[found->count++] = (struct source_place){0};
    range = find_range(functions_of(info, &unit), address);
    Dwarf_Die function;
    if (range && dwarf_offdie(info->own->dwarf, range->die, &function))
        add_functions(found, &unit, function, address);
    for (size_t i = 0; i < found->count / 2; i++) {
        struct source_place outer = found->places[i];
        found->places[i] = found->places[found->count - 1 - i];
        found->places[found->count - 1 - i] = outer;
    }

    Dwarf_Line *line = dwarf_getsrc_die(&unit, address);
    int number = 0;
    if (line && dwarf_lineno(line, &number) == 0 && number > 0) {
        found->places[0].file = dwarf_linesrc(line, NULL, NULL);
        found->places[0].line = (uint32_t)number;
    }
}
