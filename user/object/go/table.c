#include "object/go/table.h"

#include <string.h>

#include "object/elf/relocations.h"

/* The layouts are those of pcHeader, _func, inlinedCall and moduledata in Go's runtime package. */
#define MAGIC_GO_1_16 0xfffffffaU
#define MAGIC_GO_1_18 0xfffffff0U
#define MAGIC_GO_1_20 0xfffffff1U
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
#define NO_FUNCDATA UINT32_MAX
#define NOTE_GO_BUILD_ID 4

#define MAX_TABLE_BYTES ((size_t)256 << 20)
#define MAX_SEARCHED_BYTES ((size_t)256 << 20)
#define MAX_SEARCHED_SEGMENTS 16

/* Words of moduledata. Go 1.20 put two more before `rodata` and `gofunc`. */
enum {
    MODULE_FUNCTION_NAMES = 1,
    MODULE_TEXT = 22,
    MODULE_FUNCDATA_1_18 = 38,
    MODULE_FUNCDATA_1_20 = 40,
    MODULE_WORDS = 41,
};

struct go_table {
    const struct elf_image *image;
    GBytes *bytes;
    uint64_t address;
    uint32_t magic;
    uint32_t instruction_bytes;
    uint64_t function_count;
    uint64_t text_address;
    uint64_t funcdata_address; /* 0 when not known */
    /* Offsets of the table's parts. */
    uint64_t names;
    uint64_t units;
    uint64_t files;
    uint64_t values;
    uint64_t functions;
};

static const struct elf_section *table_section(const struct elf_image *image)
{
    const struct elf_section *section = elf_image_section(image, ".gopclntab");
    return section ? section : elf_image_section(image, ".data.rel.ro.gopclntab");
}

bool go_table_is_present(const struct elf_image *image)
{
    g_autoptr(GBytes) note = image->sections_recovered ? elf_image_note(image, "Go", NOTE_GO_BUILD_ID) : NULL;
    return note || table_section(image) || elf_image_section(image, ".go.buildinfo");
}

static struct reader reader_at(const struct go_table *table, uint64_t part, uint64_t offset)
{
    struct reader reader = reader_over_bytes(table->bytes);
    reader_seek(&reader, part);
    reader_bytes(&reader, offset);
    return reader;
}

static const char *string_at(const struct go_table *table, uint64_t part, uint64_t offset)
{
    struct reader reader = reader_at(table, part, offset);
    size_t size = MIN(reader_left(&reader), ELF_MAX_STRING_BYTES);
    const char *text = (const char *)reader_bytes(&reader, size);
    return text && memchr(text, '\0', size) && *text ? text : NULL;
}

static bool read_header(struct go_table *table, struct reader header)
{
    table->magic = (uint32_t)reader_le(&header, 4);
    uint64_t padding = reader_le(&header, 2);
    table->instruction_bytes = reader_u8(&header);
    uint8_t pointer_bytes = reader_u8(&header);
    if ((table->magic != MAGIC_GO_1_16 && table->magic != MAGIC_GO_1_18 && table->magic != MAGIC_GO_1_20) ||
        padding != 0 || pointer_bytes != 8 || table->instruction_bytes == 0)
        return false;
    table->function_count = reader_le(&header, 8);
    reader_bytes(&header, 8); /* the number of files */
    table->text_address = table->magic == MAGIC_GO_1_16 ? 0 : reader_le(&header, 8);
    table->names = reader_le(&header, 8);
    table->units = reader_le(&header, 8);
    table->files = reader_le(&header, 8);
    table->values = reader_le(&header, 8);
    table->functions = reader_le(&header, 8);
    return !header.failed && table->names >= header.position && table->names <= table->units &&
           table->units <= table->files && table->files <= table->values &&
           table->values <= table->functions && table->functions < header.size &&
           table->function_count < (header.size - table->functions) / 8;
}

/* Where to search, as struct elf_section: that section, or every segment if the file has no section headers.
 */
static GArray *list_places(const struct elf_image *image, const struct elf_section *section)
{
    GArray *places = g_array_new(FALSE, FALSE, sizeof(struct elf_section));
    if (section)
        g_array_append_vals(places, section, 1);
    for (size_t i = 0; image->sections_recovered && i < MIN(image->segment_count, MAX_SEARCHED_SEGMENTS);
         i++) {
        const struct elf_segment *segment = &image->segments[i];
        struct elf_section place = {.name = "LOAD",
                                    .address = segment->address,
                                    .offset = segment->offset,
                                    .size = segment->file_size};
        if (segment->type == PT_LOAD)
            g_array_append_val(places, place);
    }
    return places;
}

static bool find_header(struct go_table *table, GBytes *bytes, uint64_t address)
{
    struct reader all = reader_over_bytes(bytes);
    for (size_t offset = 0; offset < all.size; offset += 8) {
        if (read_header(table, reader_over(all.data + offset, all.size - offset))) {
            table->bytes = g_bytes_new_from_bytes(bytes, offset, all.size - offset);
            table->address = address + offset;
            return true;
        }
    }
    return false;
}

/* An external linker merges the table of a position-independent program into .data.rel.ro. */
static bool locate(struct go_table *table, GError **error)
{
    const struct elf_section *own = table_section(table->image);
    g_autoptr(GArray) places =
        list_places(table->image, own ? own : elf_image_section(table->image, ".data.rel.ro"));
    if (places->len == 0)
        return fail(error, "it lacks Go's table of functions");
    for (guint i = 0; i < places->len; i++) {
        const struct elf_section *place = &g_array_index(places, struct elf_section, i);
        g_autoptr(GBytes) bytes = elf_relocated_contents(table->image, place, MAX_TABLE_BYTES, error);
        if (!bytes)
            return false;
        if (find_header(table, bytes, place->address))
            return true;
    }
    return fail(error, "its table of Go functions is damaged, or not that of a 64-bit Go 1.16 or later");
}

/* The runtime's moduledata has no symbol in a stripped program, but it begins with pointers to the table. */
static bool read_module_in(struct go_table *table, const struct elf_section *place)
{
    g_autoptr(GBytes) bytes = elf_relocated_contents(table->image, place, MAX_SEARCHED_BYTES, NULL);
    if (!bytes)
        return false;
    struct reader data = reader_over_bytes(bytes);
    uint64_t module[MODULE_WORDS] = {table->address, [MODULE_FUNCTION_NAMES] = table->address + table->names};
    const uint8_t *found = memmem(data.data, data.size, module, 2 * sizeof(module[0]));
    if (!found || (size_t)(data.data + data.size - found) < sizeof(module))
        return false;
    memcpy(module, found, sizeof(module));
    table->text_address = module[MODULE_TEXT];
    table->funcdata_address =
        module[table->magic == MAGIC_GO_1_18 ? MODULE_FUNCDATA_1_18 : MODULE_FUNCDATA_1_20];
    return true;
}

static void read_module(struct go_table *table)
{
    const struct elf_section *own = elf_image_section(table->image, ".go.module");
    g_autoptr(GArray) places =
        list_places(table->image, own ? own : elf_image_section(table->image, ".noptrdata"));
    /* Data comes last. */
    for (guint i = places->len; i-- > 0;)
        if (read_module_in(table, &g_array_index(places, struct elf_section, i)))
            return;
}

struct go_table *go_table_load(const struct elf_image *image, GError **error)
{
    AUTO(go_table) table = g_new0(struct go_table, 1);
    table->image = image;
    if (!locate(table, error))
        return NULL;
    if (table->magic == MAGIC_GO_1_16)
        return g_steal_pointer(&table);
    read_module(table);
    if (table->text_address == 0) {
        error_set(error, HEARTH_ERROR_FAILED, "its table of Go functions does not say where the code starts");
        return NULL;
    }
    return g_steal_pointer(&table);
}

void go_table_destroy(struct go_table *table)
{
    if (table)
        g_clear_pointer(&table->bytes, g_bytes_unref);
    g_free(table);
}

size_t go_table_memory_bytes(const struct go_table *table)
{
    return table ? sizeof(*table) + g_bytes_get_size(table->bytes) : 0;
}

size_t go_table_function_count(const struct go_table *table)
{
    return table->function_count;
}

/* The index holds pairs of a start and a record's offset, and one more start for the end of the code. */
static size_t index_width(const struct go_table *table)
{
    return table->magic == MAGIC_GO_1_16 ? 8 : 4;
}

static uint64_t index_field(const struct go_table *table, size_t index, size_t field)
{
    struct reader reader = reader_at(table, table->functions, (2 * index + field) * index_width(table));
    return reader_le(&reader, index_width(table));
}

static uint64_t function_start(const struct go_table *table, size_t index)
{
    return table->text_address + index_field(table, index, 0);
}

static uint32_t optional_word(struct reader *record, uint64_t count, size_t index, uint32_t otherwise)
{
    struct reader words = reader_slice(record, 4 * count);
    reader_bytes(&words, 4 * index);
    uint32_t word = (uint32_t)reader_le(&words, 4);
    return words.failed ? otherwise : word;
}

bool go_table_function(const struct go_table *table, size_t index, struct go_function *function)
{
    *function =
        (struct go_function){.start = function_start(table, index), .end = function_start(table, index + 1)};
    struct reader record = reader_at(table, table->functions, index_field(table, index, 1));
    reader_bytes(&record, index_width(table)); /* the start again */
    function->name = string_at(table, table->names, reader_le(&record, 4));
    reader_bytes(&record, 8); /* args, deferreturn */
    function->depth_table = (uint32_t)reader_le(&record, 4);
    function->file_table = (uint32_t)reader_le(&record, 4);
    function->line_table = (uint32_t)reader_le(&record, 4);
    uint64_t table_count = reader_le(&record, 4);
    function->unit = (uint32_t)reader_le(&record, 4);
    reader_bytes(&record, table->magic == MAGIC_GO_1_20 ? 5 : 1); /* startLine, funcID */
    function->flags = reader_u8(&record);
    reader_bytes(&record, 1);
    uint8_t data_count = reader_u8(&record);
    if (record.failed || !function->name || function->start >= function->end)
        return false;

    function->inline_table = optional_word(&record, table_count, PCDATA_INLINE_INDEX, 0);
    function->inline_tree = optional_word(&record, data_count, FUNCDATA_INLINE_TREE, NO_FUNCDATA);
    if (function->inline_tree == NO_FUNCDATA || table->funcdata_address == 0)
        function->inline_table = 0;
    return true;
}

bool go_table_function_at(const struct go_table *table, uint64_t address, struct go_function *function)
{
    size_t low = 0;
    for (size_t high = table->function_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (function_start(table, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && go_table_function(table, low - 1, function) && address < function->end;
}

bool go_table_function_named(const struct go_table *table, const char *name, struct go_function *function)
{
    size_t size = strlen(name) + 1;
    for (size_t i = 0; i < table->function_count; i++) {
        struct reader record =
            reader_at(table, table->functions, index_field(table, i, 1) + index_width(table));
        struct reader text = reader_at(table, table->names, reader_le(&record, 4));
        if (reader_left(&text) >= size && memcmp(text.data + text.position, name, size) == 0)
            return go_table_function(table, i, function);
    }
    return false;
}

struct go_values go_table_values(const struct go_table *table, const struct go_function *function,
                                 uint32_t which)
{
    return (struct go_values){
        .steps = which ? reader_at(table, table->values, which) : reader_over_bytes(NULL),
        .instruction_bytes = table->instruction_bytes,
        .end = function->start,
        .value = -1,
    };
}

bool go_values_next(struct go_values *values)
{
    uint32_t zigzag = (uint32_t)reader_varint(&values->steps);
    bool is_first = values->start == 0;
    uint32_t distance = zigzag != 0 || is_first ? (uint32_t)reader_varint(&values->steps) : 0;
    if (distance == 0)
        return false;
    values->value = (int32_t)((uint32_t)values->value + (-(zigzag & 1) ^ (zigzag >> 1)));
    values->start = values->end;
    values->end += (uint64_t)distance * values->instruction_bytes;
    return true;
}

int32_t go_table_value_at(const struct go_table *table, const struct go_function *function, uint32_t which,
                          uint64_t address)
{
    struct go_values values = go_table_values(table, function, which);
    while (go_values_next(&values))
        if (address < values.end)
            return values.value;
    return -1;
}

static struct source_place place_at(const struct go_table *table, const struct go_function *function,
                                    uint64_t address)
{
    struct source_place place = {.function = function->name};
    int32_t file = go_table_value_at(table, function, function->file_table, address);
    int32_t line = go_table_value_at(table, function, function->line_table, address);
    if (file >= 0 && line > 0) {
        struct reader unit = reader_at(table, table->units, 4 * ((uint64_t)function->unit + (uint64_t)file));
        place.file = string_at(table, table->files, reader_le(&unit, 4));
        place.line = (uint32_t)line;
    }
    return place;
}

/* The name of the call inlined at `*address`, which moves to an instruction of that call's caller. */
static const char *leave_inlined_call(const struct go_table *table, const struct go_function *function,
                                      uint64_t *address)
{
    int32_t index = go_table_value_at(table, function, function->inline_table, *address);
    bool is_new = table->magic == MAGIC_GO_1_20;
    uint64_t entry = table->funcdata_address + function->inline_tree + (uint64_t)index * (is_new ? 16 : 20);
    struct {
        uint32_t name;
        uint32_t caller_offset;
    } call;
    if (index < 0 || !elf_image_read_address(table->image, entry + (is_new ? 4 : 12), &call, sizeof(call)))
        return NULL;
    /* Should a later Go move the fields of moduledata, these checks keep wrong names out. */
    struct reader before = reader_at(table, table->names, (uint64_t)call.name - 1);
    if (call.name >= table->units - table->names || reader_u8(&before) != 0 ||
        call.caller_offset >= function->end - function->start)
        return NULL;
    *address = function->start + call.caller_offset;
    return string_at(table, table->names, call.name);
}

void go_table_find(const struct go_table *table, uint64_t address, struct source_places *found)
{
    struct go_function function;
    found->count = 0;
    if (!go_table_function_at(table, address, &function))
        return;
    for (;;) {
        struct source_place *place = &found->places[found->count++];
        *place = place_at(table, &function, address);
        const char *inlined =
            found->count < MAX_SOURCE_PLACES ? leave_inlined_call(table, &function, &address) : NULL;
        if (!inlined)
            return;
        place->function = inlined;
    }
}
