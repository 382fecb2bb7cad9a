/* The part of object_file.h that goes between names and places in the file. */
#include <string.h>

#include "object/object_parts.h"
#include "object/symbols/demangle.h"
#include "object/symbols/plt.h"
#include "object/symbols/vdso.h"

static char *symbol_at(struct object_file *object, uint64_t address)
{
    /* An exported name is the one that callers know, whatever aliases the full table has. */
    const struct symbol_table *table = object_dynamic_symbols(object);
    if (table && object->image->memory)
        return vdso_name_at(object->image, table, address);
    char *name = table ? symbol_table_name_at(table, address) : NULL;
    table = name ? NULL : object_full_symbols(object);
    return table ? symbol_table_name_at(table, address) : name;
}

static bool describe_go(struct object_file *object, uint64_t address, source_frame_visitor *visit, void *data)
{
    const struct go_table *table = object_go_table(object);
    struct source_places found;
    found.count = 0;
    if (table)
        go_table_find(table, address, &found);
    for (size_t i = 0; i < found.count; i++) {
        const struct source_place *place = &found.places[i];
        visit(&(struct source_frame){.name = place->function,
                                     .file = place->file,
                                     .line = place->line,
                                     .inlined = i + 1 < found.count},
              data);
    }
    return found.count > 0;
}

static bool describe_plt(struct object_file *object, uint64_t address, source_frame_visitor *visit,
                         void *data)
{
    g_autofree char *target = plt_target_at(object->image, address);
    if (!target)
        return false;
    AUTO_DEMANGLED function = demangle(target);
    g_autofree char *name = g_strconcat(function.name, "@plt", NULL);
    visit(&(struct source_frame){.name = name, .is_cpp = function.is_cpp}, data);
    return true;
}

static bool describe_compiled(struct object_file *object, uint64_t address, source_frame_visitor *visit,
                              void *data)
{
    g_autofree char *symbol = symbol_at(object, address);
    struct debug_info *info = object_debug_info(object);
    struct source_places found;
    found.count = 0;
    if (info)
        debug_info_find(info, address, &found);
    if (found.count == 0)
        found.places[found.count++] = (struct source_place){0};

    /* The symbol wins, so that a function has the same name with and without its debug file. */
    struct source_place *outermost = &found.places[found.count - 1];
    if (symbol)
        outermost->function = symbol;
    if (!outermost->function || !*outermost->function)
        return false;
    for (const struct source_place *place = found.places; place <= outermost; place++) {
        if (!place->function || !*place->function)
            continue;
        AUTO_DEMANGLED function = demangle(place->function);
        visit(&(struct source_frame){.name = function.name,
                                     .signature = function.signature,
                                     .file = place->file,
                                     .line = place->line,
                                     .inlined = place != outermost,
                                     .is_cpp = function.is_cpp,
                                     .lacks_dwarf = !info && !object->image->memory},
              data);
    }
    return true;
}

bool object_file_describe(struct object_file *object, uint64_t file_offset, source_frame_visitor *visit,
                          void *data)
{
    uint64_t address = 0;
    return object_file_address_of(object, file_offset, &address) &&
           object_file_describe_address(object, address, visit, data);
}

bool object_file_has_dwarf(struct object_file *object)
{
    return object_is_intact(object) && object_debug_info(object);
}

bool object_file_describe_address(struct object_file *object, uint64_t address, source_frame_visitor *visit,
                                  void *data)
{
    bool is_named = object_is_intact(object) && (describe_go(object, address, visit, data) ||
                                                 describe_plt(object, address, visit, data) ||
                                                 describe_compiled(object, address, visit, data));
    object_charge_debug_info(object);
    return is_named;
}

static void scan_symbols(struct object_file *object, const struct elf_image *image, uint32_t type,
                         elf_symbol_visitor *visit, void *data)
{
    const struct elf_section *section = image ? elf_image_section_of_type(image, type) : NULL;
    g_autoptr(GError) error = NULL;
    if (section && !symbol_table_scan(image, section, visit, data, &error))
        object_report(object, error, "some of its symbols cannot be found");
}

struct symbol_search {
    const char *name;
    uint64_t address;
    bool found;
};

static bool match_symbol(const struct elf_symbol *symbol, void *data)
{
    struct symbol_search *search = data;
    if (symbol->type != STT_TLS && strcmp(symbol->name, search->name) == 0) {
        search->address = symbol->address;
        search->found = true;
    }
    return !search->found;
}

static void scan_go_functions(struct object_file *object, elf_symbol_visitor *visit, void *data)
{
    const struct go_table *table = object_go_table(object);
    for (size_t i = 0; table && i < go_table_function_count(table); i++) {
        struct go_function function;
        if (go_table_function(table, i, &function) &&
            !visit(
                &(struct elf_symbol){function.name, function.start, function.end - function.start, STT_FUNC},
                data))
            return;
    }
}

bool object_file_find_symbol(struct object_file *object, const char *name, uint64_t *address,
                             uint64_t *file_offset)
{
    struct symbol_search search = {.name = name};
    object_begin_reading(object);
    scan_symbols(object, object->image, SHT_DYNSYM, match_symbol, &search);
    if (!search.found)
        scan_symbols(object, object_full_symbols_image(object), SHT_SYMTAB, match_symbol, &search);
    if (!search.found)
        scan_go_functions(object, match_symbol, &search);
    if (search.found && address)
        *address = search.address;
    if (search.found && file_offset && !elf_image_offset_of(object->image, search.address, file_offset))
        *file_offset = 0;
    return search.found;
}

bool object_file_has_variables_at(const struct object_file *object, uint64_t address)
{
    const struct elf_image *image = object->image;
    for (size_t i = 0; i < image->section_count; i++) {
        const struct elf_section *section = &image->sections[i];
        if ((section->flags & (SHF_WRITE | SHF_ALLOC | SHF_TLS)) == (SHF_WRITE | SHF_ALLOC) &&
            address - section->address < section->size)
            return true;
    }
    return false;
}

static bool match_variable(const struct elf_symbol *symbol, void *data)
{
    struct object_variable *variable = data;
    if (symbol->type != STT_OBJECT || variable->address - symbol->address >= symbol->size)
        return true;
    AUTO_DEMANGLED demangled = demangle(symbol->name);
    *variable = (struct object_variable){g_steal_pointer(&demangled.name), symbol->address, symbol->size};
    return false;
}

struct object_variable object_file_variable_at(struct object_file *object, uint64_t address)
{
    struct object_variable variable = {.address = address};
    object_begin_reading(object);
    scan_symbols(object, object->image, SHT_DYNSYM, match_variable, &variable);
    if (!variable.name)
        scan_symbols(object, object_full_symbols_image(object), SHT_SYMTAB, match_variable, &variable);
    return variable;
}

struct symbol_listing {
    object_symbol_visitor *visit;
    void *data;
};

static bool list_symbol(const struct elf_symbol *symbol, void *data)
{
    const struct symbol_listing *listing = data;
    if (symbol->type == STT_FUNC || symbol->type == STT_OBJECT)
        listing->visit(symbol->name, symbol->address, symbol->size, listing->data);
    return true;
}

void object_file_for_each_export(struct object_file *object, object_symbol_visitor *visit, void *data)
{
    const struct elf_image *image = object->image;
    bool is_static = !elf_image_dynamic_value(image, DT_NEEDED) &&
                     elf_image_section_of_type(image, SHT_SYMTAB) && !object_file_is_go(object);
    scan_symbols(object, image, is_static ? SHT_SYMTAB : SHT_DYNSYM, list_symbol,
                 &(struct symbol_listing){visit, data});
}

void object_file_for_each_own_symbol(struct object_file *object, object_symbol_visitor *visit, void *data)
{
    const struct elf_image *image = object->image;
    scan_symbols(object, image, elf_image_section_of_type(image, SHT_SYMTAB) ? SHT_SYMTAB : SHT_DYNSYM,
                 list_symbol, &(struct symbol_listing){visit, data});
}

void object_file_for_each_symbol(struct object_file *object, object_symbol_visitor *visit, void *data)
{
    object_begin_reading(object);
    scan_symbols(object, object_full_symbols_image(object), SHT_SYMTAB, list_symbol,
                 &(struct symbol_listing){visit, data});
}

struct function_listing {
    const struct elf_image *image;
    const struct go_table *go_table;
    GHashTable *seen; /* "ADDRESS NAME": the tables repeat each other, and versions repeat a name */
    object_function_visitor *visit;
    void *data;
};

static bool list_go_function(const struct elf_symbol *symbol, void *data)
{
    struct function_listing *listing = data;
    uint64_t offset = 0;
    if (elf_image_offset_of(listing->image, symbol->address, &offset))
        listing->visit(symbol->name, symbol->name, offset, symbol->size, listing->data);
    return true;
}

static bool list_function(const struct elf_symbol *symbol, void *data)
{
    struct function_listing *listing = data;
    struct go_function listed;
    uint64_t offset = 0;
    if (symbol->type != STT_FUNC || !elf_image_offset_of(listing->image, symbol->address, &offset) ||
        (listing->go_table && go_table_function_at(listing->go_table, symbol->address, &listed)) ||
        !g_hash_table_add(listing->seen, g_strdup_printf("%" G_GINT64_MODIFIER "x %s", offset, symbol->name)))
        return true;
    AUTO_DEMANGLED function = demangle(symbol->name);
    listing->visit(symbol->name, function.name, offset, symbol->size, listing->data);
    return true;
}

void object_file_for_each_function(struct object_file *object, object_function_visitor *visit, void *data)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct function_listing listing = {object->image, object_go_table(object), seen, visit, data};
    scan_go_functions(object, list_go_function, &listing);
    scan_symbols(object, object->image, SHT_DYNSYM, list_function, &listing);
    scan_symbols(object, object_full_symbols_image(object), SHT_SYMTAB, list_function, &listing);
}
