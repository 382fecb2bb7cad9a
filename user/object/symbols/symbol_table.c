#include "object/symbols/symbol_table.h"

#include <stdlib.h>
#include <string.h>

#include "object/elf/contents.h"

#define MAX_SYMBOLS ((uint64_t)8 << 20)
#define MAX_STRING_TABLE_BYTES ((size_t)512 << 20)
#define SYMBOLS_PER_READ 1024
/* Identical code folding can put thousands of functions at one address. */
#define MAX_ALIASES_COMPARED 32
/* How many symbols back to look for one that encloses later ones, as in hand-written assembly. */
#define MAX_NESTED_SYMBOLS 64
#define MAX_FUNCTION_BYTES ((1U << 30) - 1)

struct function {
    uint64_t address;
    uint32_t name;
    uint32_t size : 30;
    uint32_t is_local : 1;
    uint32_t size_is_guessed : 1;
};

struct symbol_table {
    const struct elf_image *image;
    const struct elf_section *strings;
    struct function *functions;
    size_t count;
};

/* Reads a table's entries a block at a time. */
struct symbol_cursor {
    const struct elf_image *image;
    const struct elf_section *strings;
    uint64_t offset;
    uint64_t left;
    size_t entry_size;
    struct reader block;
    bool failed;
    uint8_t buffer[SYMBOLS_PER_READ * sizeof(Elf64_Sym)];
};

static bool cursor_start(struct symbol_cursor *cursor, const struct elf_image *image,
                         const struct elf_section *section, GError **error)
{
    cursor->image = image;
    cursor->entry_size = image->word_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    cursor->offset = section->offset;
    cursor->left = section->size / cursor->entry_size;
    cursor->block = reader_over(NULL, 0);
    cursor->failed = false;
    if (section->link >= image->section_count || image->sections[section->link].type != SHT_STRTAB)
        return fail(error, "its section %s has no string table", section->name);
    cursor->strings = &image->sections[section->link];
    if (cursor->strings->offset > image->size ||
        cursor->strings->size > image->size - cursor->strings->offset)
        return fail(error, "its section %s is cut short", cursor->strings->name);
    return cursor->left <= MAX_SYMBOLS || fail(error, "its section %s is too large", section->name);
}

static bool cursor_next(struct symbol_cursor *cursor, Elf64_Sym *symbol)
{
    if (reader_left(&cursor->block) == 0) {
        size_t count = MIN(cursor->left, SYMBOLS_PER_READ);
        size_t size = count * cursor->entry_size;
        cursor->failed = !elf_image_read(cursor->image, cursor->offset, cursor->buffer, size);
        if (count == 0 || cursor->failed)
            return false;
        cursor->block = reader_over(cursor->buffer, size);
        cursor->offset += size;
        cursor->left -= count;
    }
    const uint8_t *entry = reader_bytes(&cursor->block, cursor->entry_size);
    if (!entry)
        return false;
    if (cursor->entry_size == sizeof(Elf64_Sym)) {
        memcpy(symbol, entry, sizeof(*symbol));
        return true;
    }
    Elf32_Sym narrow;
    memcpy(&narrow, entry, sizeof(narrow));
    *symbol = (Elf64_Sym){.st_name = narrow.st_name,
                          .st_info = narrow.st_info,
                          .st_shndx = narrow.st_shndx,
                          .st_value = narrow.st_value,
                          .st_size = narrow.st_size};
    return true;
}

static bool is_defined(const Elf64_Sym *symbol)
{
    return symbol->st_name != 0 && symbol->st_shndx != SHN_UNDEF && symbol->st_shndx < SHN_LORESERVE;
}

/* The section of code that the symbol lies in, if the file still describes it. */
static const struct elf_section *code_section_of(const struct elf_image *image, const Elf64_Sym *symbol)
{
    if (symbol->st_shndx >= image->section_count)
        return NULL;
    const struct elf_section *section = &image->sections[symbol->st_shndx];
    bool inside = symbol->st_value >= section->address && symbol->st_value - section->address < section->size;
    return (section->flags & SHF_EXECINSTR) && inside ? section : NULL;
}

/* Assembly often leaves out a function's type and size. Such a symbol reaches to the next one, but only in a
 * full table: between two dynamic symbols lies code that belongs to neither. */
static bool describe_function(const struct elf_image *image, const Elf64_Sym *symbol, bool is_full_table,
                              struct function *function)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    bool is_local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
    const struct elf_section *code = code_section_of(image, symbol);
    bool is_label = type == STT_NOTYPE && code && (!is_local || symbol->st_size > 0);
    if (!is_defined(symbol) || (type != STT_FUNC && type != STT_GNU_IFUNC && !is_label))
        return false;
    uint64_t size = symbol->st_size;
    if (size == 0)
        size = is_full_table && code ? code->address + code->size - symbol->st_value : 1;
    *function = (struct function){.address = symbol->st_value,
                                  .name = symbol->st_name,
                                  .size = MIN(size, MAX_FUNCTION_BYTES),
                                  .is_local = is_local,
                                  .size_is_guessed = symbol->st_size == 0};
    return true;
}

/* At one address, symbols with a true size come first. */
static int compare_functions(const void *left, const void *right)
{
    const struct function *a = left;
    const struct function *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return (int)a->size_is_guessed - (int)b->size_is_guessed;
}

/* Ends each guessed size at the next symbol, and drops labels that lie within a function of known size. */
static size_t settle_guessed_sizes(struct function *functions, size_t count)
{
    uint64_t next_address = UINT64_MAX;
    for (size_t i = count; i-- > 0;) {
        if (i + 1 < count && functions[i + 1].address > functions[i].address)
            next_address = functions[i + 1].address;
        if (functions[i].size_is_guessed && next_address - functions[i].address < functions[i].size)
            functions[i].size = (uint32_t)(next_address - functions[i].address);
    }
    size_t kept = 0;
    uint64_t covered_to = 0;
    for (size_t i = 0; i < count; i++) {
        if (!functions[i].size_is_guessed)
            covered_to = MAX(covered_to, functions[i].address + functions[i].size);
        else if (functions[i].address < covered_to)
            continue;
        functions[kept++] = functions[i];
    }
    return kept;
}

struct symbol_table *symbol_table_load(const struct elf_image *image, const struct elf_section *section,
                                       GError **error)
{
    struct symbol_cursor cursor;
    if (!cursor_start(&cursor, image, section, error))
        return NULL;
    /* Sorting makes a copy. */
    size_t most_bytes = MIN(cursor.left, image->size / cursor.entry_size) * 2 * sizeof(struct function);
    if (!elf_image_take_memory(image, most_bytes)) {
        error_set(error, HEARTH_ERROR_FAILED, "there is no memory for its section %s", section->name);
        return NULL;
    }
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(struct function));
    Elf64_Sym symbol;
    struct function function;
    while (cursor_next(&cursor, &symbol))
        if (describe_function(image, &symbol, section->type == SHT_SYMTAB, &function))
            g_array_append_val(found, function);
    memory_pool_give_back(image->pool, most_bytes);
    if (cursor.failed) {
        error_set(error, HEARTH_ERROR_FAILED, "its section %s is cut short", section->name);
        return NULL;
    }
    g_array_sort(found, compare_functions);

    struct symbol_table *table = g_new0(struct symbol_table, 1);
    table->image = image;
    table->strings = cursor.strings;
    size_t count = 0;
    struct function *functions = g_array_steal(found, &count);
    table->count = settle_guessed_sizes(functions, count);
    table->functions = g_renew(struct function, functions, table->count);
    memory_pool_charge(image->pool, symbol_table_memory_bytes(table));
    return table;
}

void symbol_table_destroy(struct symbol_table *table)
{
    if (!table)
        return;
    memory_pool_give_back(table->image->pool, symbol_table_memory_bytes(table));
    g_free(table->functions);
    g_free(table);
}

size_t symbol_table_memory_bytes(const struct symbol_table *table)
{
    return table ? sizeof(*table) + table->count * sizeof(*table->functions) : 0;
}

static void cut_version(char *name)
{
    if (*name)
        name[1 + strcspn(name + 1, "@")] = '\0';
}

static bool is_better_alias(const char *name, bool is_local, const char *best, bool best_is_local)
{
    if (is_local != best_is_local)
        return !is_local;
    if (strspn(name, "_") != strspn(best, "_"))
        return strspn(name, "_") < strspn(best, "_");
    if (strlen(name) != strlen(best))
        return strlen(name) < strlen(best);
    return strcmp(name, best) < 0;
}

static bool covers(const struct function *function, uint64_t address)
{
    return address - function->address < function->size;
}

/* Chooses among the function at `last` and those before it that start at the same address. */
static char *best_alias(const struct symbol_table *table, size_t last, uint64_t address)
{
    char *best = NULL;
    bool best_is_local = false;
    for (size_t back = 0; back <= last && back < MAX_ALIASES_COMPARED; back++) {
        const struct function *alias = &table->functions[last - back];
        if (alias->address != table->functions[last].address)
            break;
        g_autofree char *name =
            covers(alias, address) ? elf_image_read_string(table->image, table->strings, alias->name) : NULL;
        if (!name || !*name)
            continue;
        cut_version(name);
        if (!best || is_better_alias(name, alias->is_local, best, best_is_local)) {
            g_free(best);
            best = g_steal_pointer(&name);
            best_is_local = alias->is_local;
        }
    }
    return best;
}

char *symbol_table_name_at(const struct symbol_table *table, uint64_t address)
{
    size_t low = 0;
    for (size_t high = table->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (table->functions[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t back = 1; back <= low && back <= MAX_NESTED_SYMBOLS; back++)
        if (covers(&table->functions[low - back], address))
            return best_alias(table, low - back, address);
    return NULL;
}

bool symbol_table_scan(const struct elf_image *image, const struct elf_section *section,
                       elf_symbol_visitor *visit, void *data, GError **error)
{
    struct symbol_cursor cursor;
    if (!cursor_start(&cursor, image, section, error))
        return false;
    g_autoptr(GBytes) bytes = elf_contents_read(image, cursor.strings, MAX_STRING_TABLE_BYTES, error);
    if (!bytes)
        return false;
    struct reader strings = reader_over_bytes(bytes);
    Elf64_Sym entry;
    while (cursor_next(&cursor, &entry)) {
        if (!is_defined(&entry) || entry.st_name >= strings.size)
            continue;
        const char *start = (const char *)strings.data + entry.st_name;
        g_autofree char *name =
            g_strndup(start, strnlen(start, MIN(strings.size - entry.st_name, ELF_MAX_STRING_BYTES)));
        cut_version(name);
        struct elf_symbol symbol = {name, entry.st_value, entry.st_size, ELF64_ST_TYPE(entry.st_info)};
        if (!visit(&symbol, data))
            return true;
    }
    return !cursor.failed || fail(error, "its section %s is cut short", section->name);
}
