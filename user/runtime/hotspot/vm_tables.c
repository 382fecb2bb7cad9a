#include "runtime/hotspot/vm_tables.h"

#include <string.h>

/* JDK 25 has about 900 fields and 1,300 flags. */
enum {
    MAX_ENTRIES = 8192,
    MAX_ENTRY_BYTES = 128,
    MAX_NAME_BYTES = 160
};

enum variable {
    FIELDS,
    FIELD_STRIDE,
    FIELD_TYPE,
    FIELD_NAME,
    FIELD_IS_STATIC,
    FIELD_OFFSET,
    FIELD_ADDRESS,
    TYPES,
    TYPE_STRIDE,
    TYPE_NAME,
    TYPE_SIZE,
    CONSTANTS,
    CONSTANT_STRIDE,
    CONSTANT_NAME,
    CONSTANT_VALUE,
};

static const char *const symbol_names[VM_TABLE_SYMBOLS] = {
    [FIELDS] = "gHotSpotVMStructs",
    [FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
    [FIELD_TYPE] = "gHotSpotVMStructEntryTypeNameOffset",
    [FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
    [FIELD_IS_STATIC] = "gHotSpotVMStructEntryIsStaticOffset",
    [FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
    [FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
    [TYPES] = "gHotSpotVMTypes",
    [TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
    [TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
    [TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
    [CONSTANTS] = "gHotSpotVMIntConstants",
    [CONSTANT_STRIDE] = "gHotSpotVMIntConstantEntryArrayStride",
    [CONSTANT_NAME] = "gHotSpotVMIntConstantEntryNameOffset",
    [CONSTANT_VALUE] = "gHotSpotVMIntConstantEntryValueOffset",
};

struct vm_tables {
    GHashTable *values;
};

/* One pass over an array of entries in the JVM's memory. */
struct cursor {
    const struct process_memory *memory;
    uint64_t next;
    uint64_t stride;
    uint64_t left;
    uint8_t entry[MAX_ENTRY_BYTES];
};

static struct cursor cursor_over(const struct process_memory *memory, uint64_t array, uint64_t stride)
{
    bool sane = stride >= sizeof(uint64_t) && stride <= MAX_ENTRY_BYTES;
    return (struct cursor){.memory = memory, .next = array, .stride = stride, .left = sane ? MAX_ENTRIES : 0};
}

static bool cursor_advance(struct cursor *cursor)
{
    if (!cursor->left || process_memory_read_some(cursor->memory, cursor->next, cursor->entry,
                                                  cursor->stride) != cursor->stride)
        return false;
    cursor->left--;
    cursor->next += cursor->stride;
    return true;
}

static uint64_t cursor_integer(const struct cursor *cursor, uint64_t offset, size_t width)
{
    uint64_t value = 0;
    if (offset <= cursor->stride - width)
        memcpy(&value, cursor->entry + offset, width);
    return value;
}

/* False for a null pointer, which is how every table ends. */
static bool cursor_name(const struct cursor *cursor, uint64_t offset, char name[MAX_NAME_BYTES])
{
    uint64_t address = cursor_integer(cursor, offset, 8);
    if (address &&
        !memchr(name, '\0', process_memory_read_some(cursor->memory, address, name, MAX_NAME_BYTES)))
        name[0] = '\0';
    return address != 0;
}

static void add(struct vm_tables *tables, char *key, uint64_t value)
{
    g_hash_table_insert(tables->values, key, GSIZE_TO_POINTER(value));
}

static void read_fields(struct vm_tables *tables, const struct process_memory *memory, const uint64_t *at)
{
    struct cursor cursor = cursor_over(memory, at[FIELDS], at[FIELD_STRIDE]);
    char type[MAX_NAME_BYTES], name[MAX_NAME_BYTES];
    while (cursor_advance(&cursor) && cursor_name(&cursor, at[FIELD_TYPE], type) &&
           cursor_name(&cursor, at[FIELD_NAME], name)) {
        bool is_static = cursor_integer(&cursor, at[FIELD_IS_STATIC], 4);
        add(tables, g_strconcat(type, "::", name, NULL),
            cursor_integer(&cursor, at[is_static ? FIELD_ADDRESS : FIELD_OFFSET], 8));
    }
}

static void read_named_values(struct vm_tables *tables, struct cursor cursor, const char *prefix,
                              uint64_t name_offset, uint64_t value_offset, size_t value_width)
{
    char name[MAX_NAME_BYTES];
    while (cursor_advance(&cursor) && cursor_name(&cursor, name_offset, name))
        add(tables, g_strconcat(prefix, name, NULL), cursor_integer(&cursor, value_offset, value_width));
}

static void read_flags(struct vm_tables *tables, const struct process_memory *memory)
{
    uint64_t variable, array, stride, name, address;
    if (vm_tables_find(tables, "JVMFlag::flags|Flag::flags", &variable) &&
        vm_tables_find(tables, "sizeof JVMFlag|sizeof Flag", &stride) &&
        vm_tables_find(tables, "JVMFlag::_name|Flag::_name", &name) &&
        vm_tables_find(tables, "JVMFlag::_addr|Flag::_addr", &address) &&
        process_memory_read(memory, variable, &array, sizeof array))
        read_named_values(tables, cursor_over(memory, array, stride), "-XX:", name, address, 8);
}

bool vm_tables_locate(struct object_file *libjvm, uint64_t load_bias, struct vm_table_symbols *symbols,
                      GError **error)
{
    for (size_t i = 0; i < VM_TABLE_SYMBOLS; i++) {
        if (!object_file_find_symbol(libjvm, symbol_names[i], &symbols->addresses[i], NULL))
            return fail(error, "%s does not export %s", object_file_path(libjvm), symbol_names[i]);
        symbols->addresses[i] += load_bias;
    }
    return true;
}

struct vm_tables *vm_tables_read(const struct process_memory *memory, const struct vm_table_symbols *symbols)
{
    struct vm_tables *tables = g_new(struct vm_tables, 1);
    tables->values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    /* The tables have some 7,000 entries and names, which lie close together. */
    AUTO(process_memory) view = process_memory_view(memory);
    uint64_t at[VM_TABLE_SYMBOLS];
    for (size_t i = 0; i < VM_TABLE_SYMBOLS; i++) {
        if (!process_memory_read(view, symbols->addresses[i], &at[i], sizeof at[i]))
            return tables;
    }
    read_fields(tables, view, at);
    read_named_values(tables, cursor_over(view, at[TYPES], at[TYPE_STRIDE]), "sizeof ", at[TYPE_NAME],
                      at[TYPE_SIZE], 8);
    read_named_values(tables, cursor_over(view, at[CONSTANTS], at[CONSTANT_STRIDE]), "", at[CONSTANT_NAME],
                      at[CONSTANT_VALUE], 4);
    read_flags(tables, view);
    return tables;
}

void vm_tables_destroy(struct vm_tables *tables)
{
    if (!tables)
        return;
    g_hash_table_unref(tables->values);
    g_free(tables);
}

bool vm_tables_find(const struct vm_tables *tables, const char *keys, uint64_t *value)
{
    g_auto(GStrv) choices = g_strsplit(keys, "|", -1);
    for (char **key = choices; *key; key++) {
        void *found;
        if (g_hash_table_lookup_extended(tables->values, *key, NULL, &found)) {
            *value = GPOINTER_TO_SIZE(found);
            return true;
        }
    }
    return false;
}
