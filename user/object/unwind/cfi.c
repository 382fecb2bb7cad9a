#include "object/unwind/cfi.h"

#include <dwarf.h>
#include <string.h>

#include "object/elf/contents.h"
#include "object/unwind/cfi_program.h"

#define MAX_SECTION_BYTES ((size_t)256 << 20)
#define MAX_COMMON_ENTRY_BYTES 4096
#define MAX_COMMON_ENTRIES ((guint)1 << 16)
#define MAX_INDEXED_SECTIONS 8
#define LENGTH_OF_64_BIT_ENTRY UINT32_MAX
#define FORMAT_MASK 0x0f

struct frame_section {
    struct reader bytes;
    uint64_t address;
    uint16_t machine;
    bool is_eh_frame;
    bool is_damaged;
    bool lacks_memory;
    const struct elf_image *source;
    size_t taken_bytes;  /* from its pool, for the list of functions */
    GHashTable *commons; /* where a CIE starts in `bytes` -> struct cfi_common, or NULL if it is damaged */
};

struct entry {
    struct reader body; /* what follows the ID */
    bool is_common;
    uint64_t common_offset;
};

/* A frame description entry (FDE). */
struct function {
    uint64_t start;
    uint64_t end;
    const struct cfi_common *common;
    uint32_t program_offset;
    uint32_t program_size;
};

/* False at the end of the section, and where its framing is broken, which also fails the reader. */
static bool read_entry(const struct frame_section *section, struct reader *reader, struct entry *entry)
{
    uint64_t length = reader_left(reader) >= 4 ? reader_le(reader, 4) : 0;
    bool is_long = length == LENGTH_OF_64_BIT_ENTRY;
    if (is_long)
        length = reader_le(reader, 8);
    if (length == 0)
        return false;
    uint64_t id_offset = reader->position;
    entry->body = reader_slice(reader, length);
    uint64_t id = reader_le(&entry->body, is_long && !section->is_eh_frame ? 8 : 4);
    entry->is_common = section->is_eh_frame ? id == 0 : id == (is_long ? UINT64_MAX : UINT32_MAX);
    entry->common_offset = section->is_eh_frame ? id_offset - id : id;
    return !reader->failed;
}

static uint64_t read_number(struct reader *reader, uint8_t encoding)
{
    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return reader_le(reader, 8);
    case DW_EH_PE_udata4:
        return reader_le(reader, 4);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int64_t)(int32_t)reader_le(reader, 4);
    case DW_EH_PE_udata2:
        return reader_le(reader, 2);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int64_t)(int16_t)reader_le(reader, 2);
    case DW_EH_PE_uleb128:
        return reader_varint(reader);
    case DW_EH_PE_sleb128:
        return (uint64_t)cfi_read_signed(reader);
    default:
        reader->failed = true;
        return 0;
    }
}

static uint64_t offset_in_section(const struct frame_section *section, const struct reader *part)
{
    return part->failed ? 0 : (uint64_t)(part->data + part->position - section->bytes.data);
}

static uint64_t read_address(const struct frame_section *section, struct reader *reader, uint8_t encoding)
{
    uint64_t here = section->address + offset_in_section(section, reader);
    uint64_t value = read_number(reader, encoding);
    if ((encoding & ~FORMAT_MASK) == DW_EH_PE_pcrel)
        return here + value;
    reader->failed |= (encoding & ~FORMAT_MASK) != DW_EH_PE_absptr;
    return value;
}

static bool read_augmentation(struct cfi_common *common, const char *letters, struct reader *body)
{
    if (*letters != 'z') {
        common->is_signal_frame = *letters == 'S';
        return *letters == '\0' || strcmp(letters, "S") == 0;
    }
    common->has_augmentation_data = true;
    uint64_t size = reader_varint(body);
    struct reader data = reader_slice(body, size);
    for (const char *letter = letters + 1; *letter; letter++) {
        if (*letter == 'R')
            common->address_encoding = reader_u8(&data);
        else if (*letter == 'L')
            reader_u8(&data);
        else if (*letter == 'P')
            read_number(&data, reader_u8(&data));
        else if (*letter == 'S')
            common->is_signal_frame = true;
        else if (*letter != 'B' && *letter != 'G') /* arm64's second signing key, and tagged stacks */
            return false;
    }
    return !data.failed;
}

static bool read_common(const struct frame_section *section, uint64_t offset, struct cfi_common *common)
{
    struct reader reader = section->bytes;
    struct entry entry;
    if (!reader_seek(&reader, offset) || !read_entry(section, &reader, &entry) || !entry.is_common ||
        entry.body.size > MAX_COMMON_ENTRY_BYTES)
        return false;
    struct reader *body = &entry.body;
    uint8_t version = reader_u8(body);
    const char *letters = (const char *)reader_bytes(body, 0);
    while (reader_u8(body) != 0)
        continue;
    if (version >= 4)
        reader_bytes(body, 2); /* the sizes of an address and a segment */
    common->machine = section->machine;
    common->code_alignment = reader_varint(body);
    common->data_alignment = cfi_read_signed(body);
    common->return_register = version == 1 ? reader_u8(body) : reader_varint(body);
    return letters && !body->failed && version >= 1 && version <= 4 &&
           read_augmentation(common, letters, body) &&
           cfi_run_initial(common, reader_slice(body, reader_left(body)));
}

static const struct cfi_common *common_at(struct frame_section *section, uint64_t offset)
{
    if (offset >= section->bytes.size)
        return NULL;
    gpointer key = (gpointer)(section->bytes.data + offset);
    gpointer known = NULL;
    if (g_hash_table_lookup_extended(section->commons, key, NULL, &known) ||
        g_hash_table_size(section->commons) >= MAX_COMMON_ENTRIES)
        return known;
    struct cfi_common common = {0};
    known = read_common(section, offset, &common) ? g_memdup2(&common, sizeof(common)) : NULL;
    g_hash_table_insert(section->commons, key, known);
    return known;
}

static bool read_function(struct frame_section *section, struct entry *entry, struct function *function)
{
    const struct cfi_common *common = common_at(section, entry->common_offset);
    if (!common)
        return false;
    function->common = common;
    function->start = read_address(section, &entry->body, common->address_encoding);
    function->end = function->start + read_number(&entry->body, common->address_encoding);
    if (common->has_augmentation_data)
        reader_bytes(&entry->body, reader_varint(&entry->body));
    function->program_offset = (uint32_t)offset_in_section(section, &entry->body);
    function->program_size = (uint32_t)reader_left(&entry->body);
    return !entry->body.failed;
}

static int compare_functions(const void *left, const void *right)
{
    const struct function *a = left;
    const struct function *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* Sorting makes a copy of the list. */
static bool make_room(struct frame_section *section, const GArray *functions)
{
    const size_t function_bytes = 2 * sizeof(struct function), step_bytes = 1024 * function_bytes;
    if (functions->len * function_bytes < section->taken_bytes)
        return true;
    section->lacks_memory = section->lacks_memory || !elf_image_take_memory(section->source, step_bytes);
    section->taken_bytes += section->lacks_memory ? 0 : step_bytes;
    return !section->lacks_memory;
}

static void list_function(struct frame_section *section, struct entry *entry, GArray *functions)
{
    struct function function;
    if (!make_room(section, functions) || !read_function(section, entry, &function))
        section->is_damaged = true;
    else if (function.start > 0) /* code that the linker discarded stays listed, at 0 */
        g_array_append_val(functions, function);
}

static void list_all_functions(struct frame_section *section, GArray *functions)
{
    struct reader reader = section->bytes;
    for (struct entry entry; read_entry(section, &reader, &entry);)
        if (!entry.is_common)
            list_function(section, &entry, functions);
    section->is_damaged |= reader.failed;
}

/* Takes from `addresses` those that lie in the section. */
static void list_functions_at(struct frame_section *section, GArray *addresses, GArray *functions)
{
    for (guint i = addresses->len; i-- > 0;) {
        struct reader reader = section->bytes;
        struct entry entry;
        if (!reader_seek(&reader, g_array_index(addresses, uint64_t, i) - section->address) ||
            reader_left(&reader) == 0)
            continue;
        g_array_remove_index_fast(addresses, i);
        if (read_entry(section, &reader, &entry) && !entry.is_common)
            list_function(section, &entry, functions);
        else
            section->is_damaged = true;
    }
}

/* With `addresses`, only the entries of .eh_frame's form that lie there. */
static bool add_rows(struct row_list *rows, const struct elf_image *source, const struct elf_section *section,
                     GArray *addresses, GError **error)
{
    g_autoptr(GBytes) bytes = elf_contents_read(source, section, MAX_SECTION_BYTES, error);
    if (!bytes)
        return false;
    g_autoptr(GHashTable) commons = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct frame_section frames = {.bytes = reader_over_bytes(bytes),
                                   .address = section->address,
                                   .machine = source->machine,
                                   .is_eh_frame = addresses || strcmp(section->name, ".eh_frame") == 0,
                                   .source = source,
                                   .commons = commons};
    g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(struct function));
    if (addresses)
        list_functions_at(&frames, addresses, functions);
    else
        list_all_functions(&frames, functions);
    g_array_sort(functions, compare_functions);
    for (size_t i = 0; i < functions->len && !frames.lacks_memory && !rows->lacks_memory; i++) {
        const struct function *function = &g_array_index(functions, struct function, i);
        struct reader program =
            reader_over(frames.bytes.data + function->program_offset, function->program_size);
        if (!cfi_run(function->common, program, function->start, function->end, rows))
            frames.is_damaged = true;
    }
    memory_pool_give_back(source->pool, frames.taken_bytes);
    return !frames.is_damaged || fail(error, "its section %s is damaged", section->name);
}

static bool has_rule(const struct row_list *rows, uint64_t offset)
{
    size_t count = rows_up_to(rows->rows, rows->count, offset);
    return count > 0 && rows->rows[count - 1].rule != RULE_NONE;
}

/* Visits the address of each entry that .eh_frame_hdr lists, and that of its code. */
typedef void index_visitor(const void *context, uint64_t code, uint64_t entry, GArray *found);

static GArray *read_index(const struct elf_image *image, index_visitor *visit, const void *context)
{
    GArray *found = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    const struct elf_segment *index = elf_image_segment(image, PT_GNU_EH_FRAME);
    g_autoptr(GBytes) bytes =
        index ? elf_image_read_bytes(image, index->offset, index->file_size, MAX_SECTION_BYTES) : NULL;
    struct reader reader = reader_over_bytes(bytes);
    uint8_t version = reader_u8(&reader), start_encoding = reader_u8(&reader);
    uint8_t count_encoding = reader_u8(&reader), encoding = reader_u8(&reader);
    if (!index || version != 1 || (encoding & ~FORMAT_MASK) != DW_EH_PE_datarel)
        return found;
    read_number(&reader, start_encoding);
    for (uint64_t count = read_number(&reader, count_encoding); count > 0 && !reader.failed; count--) {
        uint64_t code = index->address + read_number(&reader, encoding);
        uint64_t entry = index->address + read_number(&reader, encoding);
        if (!reader.failed)
            visit(context, code, entry, found);
    }
    return found;
}

static void keep_unread_entry(const void *context, uint64_t code, uint64_t entry, GArray *found)
{
    const struct row_list *rows = context;
    uint64_t offset;
    if (elf_image_offset_of(rows->image, code, &offset) && !has_rule(rows, offset) &&
        elf_image_segment_at(rows->image, entry))
        g_array_append_val(found, entry);
}

/* The addresses of the entries that the index gives for code that has no rule yet. */
static GArray *list_unread_entries(const struct row_list *rows)
{
    return read_index(rows->image, keep_unread_entry, rows);
}

static void keep_start(G_GNUC_UNUSED const void *context, uint64_t code, G_GNUC_UNUSED uint64_t entry,
                       GArray *found)
{
    g_array_append_val(found, code);
}

GArray *cfi_list_entry_starts(const struct elf_image *image)
{
    return read_index(image, keep_start, NULL);
}

bool cfi_add_rows(struct row_list *rows, const struct elf_image *source, const struct elf_section *section,
                  GError **error)
{
    /* Without section headers nothing says where .eh_frame ends, and not every linker marks its end. */
    g_autoptr(GArray) listed = source->sections_recovered ? list_unread_entries(rows) : NULL;
    return add_rows(rows, source, section, listed && listed->len ? listed : NULL, error);
}

/* The section that holds a loaded address, whatever its name, or else the whole segment. */
static struct elf_section section_around(const struct elf_image *image, uint64_t address)
{
    for (size_t i = 0; i < image->section_count; i++) {
        const struct elf_section *section = &image->sections[i];
        if (section->flags & SHF_ALLOC && section->type != SHT_NOBITS &&
            address - section->address < section->size)
            return *section;
    }
    const struct elf_segment *segment = elf_image_segment_at(image, address);
    return (struct elf_section){.name = ".eh_frame",
                                .address = segment->address,
                                .offset = segment->offset,
                                .size = segment->file_size};
}

bool cfi_fill_from_index(struct row_list *rows, GError **error)
{
    g_autoptr(GArray) addresses = list_unread_entries(rows);
    for (unsigned round = 0; addresses->len > 0 && round < MAX_INDEXED_SECTIONS; round++) {
        struct elf_section section = section_around(rows->image, g_array_index(addresses, uint64_t, 0));
        AUTO_ROW_LIST layer = row_list_over(rows->image, rows->rules);
        bool is_sound = add_rows(&layer, rows->image, &section, addresses, error);
        row_list_fill(rows, &layer);
        if (!is_sound)
            return false;
    }
    return addresses->len == 0 || fail(error, "its unwind entries lie in too many sections");
}
