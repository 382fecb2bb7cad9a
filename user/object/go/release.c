#include "object/go/release.h"

#include <string.h>

#include "include/unwind_row.h"
#include "object/decode/instruction.h"
#include "object/elf/relocations.h"

#define BUILD_INFO_MAGIC "\xff Go buildinf:"
#define MAX_SEARCHED_BYTES ((size_t)64 << 20)

enum {
    BUILD_INFO_HEADER_BYTES = 32,
    BUILD_INFO_IS_INLINE = 2, /* a flag, from Go 1.18 on */
    MAX_FUNCTION_BYTES = 512,
    MAX_WAIT_REASONS = 64,
    MAX_REASON_BYTES = 48,
};

static const struct go_release releases[] = {
    {19, 96, 112, 128, 144, 152, 176, 189, 312, 360}, {20, 96, 112, 128, 144, 152, 176, 189, 312, 360},
    {21, 96, 112, 128, 144, 152, 176, 188, 296, 344}, {22, 96, 112, 128, 144, 152, 176, 191, 296, 344},
    {23, 96, 112, 136, 152, 160, 184, 199, 304, 352}, {24, 96, 112, 136, 152, 160, 184, 199, 304, 352},
    {25, 88, 104, 128, 144, 152, 176, 191, 296, 344}, {26, 88, 104, 128, 144, 152, 176, 191, 304, 352},
};

/* The section; or in a file with no section headers, the last segment that can be written to. */
static GBytes *read_data(const struct elf_image *image, const char *name)
{
    const struct elf_section *section = elf_image_section(image, name);
    struct elf_section whole = {.name = "LOAD"};
    for (size_t i = 0; !section && image->sections_recovered && i < image->segment_count; i++) {
        const struct elf_segment *segment = &image->segments[i];
        if (segment->type != PT_LOAD || !(segment->flags & PF_W))
            continue;
        whole.address = segment->address;
        whole.offset = segment->offset;
        whole.size = segment->file_size;
    }
    return section || whole.size
               ? elf_relocated_contents(image, section ? section : &whole, MAX_SEARCHED_BYTES, NULL)
               : NULL;
}

/* `header` is a Go string's. */
static bool read_string(const struct elf_image *image, struct reader *header, char *text, size_t room)
{
    uint64_t address = reader_le(header, 8), size = reader_le(header, 8);
    memset(text, 0, room);
    return !header->failed && size < room && (!size || elf_image_read_address(image, address, text, size));
}

static void read_version(const struct elf_image *image, char version[GO_VERSION_BYTES])
{
    memset(version, 0, GO_VERSION_BYTES);
    g_autoptr(GBytes) bytes = read_data(image, ".go.buildinfo");
    struct reader info = reader_over_bytes(bytes);
    const uint8_t *found =
        info.size ? memmem(info.data, info.size, BUILD_INFO_MAGIC, strlen(BUILD_INFO_MAGIC)) : NULL;
    if (!found)
        return;
    size_t start = (size_t)(found - info.data);
    reader_seek(&info, start + strlen(BUILD_INFO_MAGIC) + 1);
    if (!(reader_u8(&info) & BUILD_INFO_IS_INLINE)) {
        uint8_t header[16];
        if (elf_image_read_address(image, reader_le(&info, 8), header, sizeof(header)))
            read_string(image, &(struct reader){.data = header, .size = sizeof(header)}, version,
                        GO_VERSION_BYTES);
        return;
    }
    reader_seek(&info, start + BUILD_INFO_HEADER_BYTES);
    struct reader text = reader_slice(&info, reader_varint(&info));
    if (reader_left(&text))
        memcpy(version, text.data, MIN(text.size, GO_VERSION_BYTES - 1));
}

const struct go_release *go_release_of(const struct elf_image *image, char version[GO_VERSION_BYTES])
{
    read_version(image, version);
    if (!g_str_has_prefix(version, "go1.") || strstr(version, "devel") || image->word_size != 8)
        return NULL;
    uint64_t minor = g_ascii_strtoull(version + strlen("go1."), NULL, 10);
    for (size_t i = 0; i < G_N_ELEMENTS(releases); i++) {
        if (releases[i].minor == minor)
            return &releases[i];
    }
    return NULL;
}

uint32_t go_label_flags(const struct elf_image *image, const struct go_table *table)
{
    char version[GO_VERSION_BYTES];
    const struct go_release *release = go_release_of(image, version);
    struct go_function setter;
    if (!release || !go_table_function_named(table, "runtime/pprof.runtime_setProfLabel", &setter))
        return 0;
    return unwind_go_labels_at(release->labels) |
           (go_labels_are_slice(release) ? UNWIND_GO_LABELS_ARE_SLICE : 0) |
           (release->minor >= 25 ? UNWIND_GO_IS_SHORTENED : 0);
}

/* What `mov register, [rip + distance]` loads, or 0. */
static uint64_t loaded_on_x86_64(struct reader code, size_t length, uint64_t address)
{
    uint64_t head = reader_le(&code, 3);
    return length == 7 && (head & 0xc7fffb) == 0x058b48
               ? address + length + (uint64_t)(int32_t)reader_le(&code, 4)
               : 0;
}

/* `known` has what adrp and add have left in each register, or 0. */
static void follow_on_arm64(uint32_t word, const struct instruction *instruction, uint64_t address,
                            uint64_t known[INSTRUCTION_REGISTERS], GArray *loaded)
{
    for (size_t i = 0; i < G_N_ELEMENTS(instruction->transfers); i++) {
        struct transfer transfer = instruction->transfers[i];
        if (transfer.direction == TRANSFER_LOAD && known[transfer.base])
            g_array_append_vals(loaded, &(uint64_t){known[transfer.base] + (uint64_t)transfer.offset}, 1);
    }
    bool is_ldar = (word & 0xfffffc00) == 0xc8dffc00;
    if (is_ldar && known[word >> 5 & 31])
        g_array_append_val(loaded, known[word >> 5 & 31]);
    struct sum sum = instruction->sum;
    uint64_t total = sum.is_present && known[sum.from] ? known[sum.from] + (uint64_t)sum.addend : 0;
    for (unsigned number = 0; number < INSTRUCTION_REGISTERS; number++)
        known[number] = instruction_writes(instruction, number) ? 0 : known[number];
    if (total)
        known[sum.to] = total;
    if ((word & 0x9f000000) == 0x90000000) {
        uint64_t pages = (word >> 3 & 0x1ffffc) | (word >> 29 & 3);
        known[word & 31] = (address & ~0xfffULL) + (((pages ^ 0x100000) - 0x100000) << 12);
    }
}

/* The addresses of the global words that the code loads. */
static GArray *list_loads(uint16_t machine, struct reader code, uint64_t address)
{
    GArray *loaded = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    uint64_t known[INSTRUCTION_REGISTERS] = {0};
    while (reader_left(&code)) {
        struct instruction instruction = instruction_decode(machine, code);
        if (instruction.kind == INSTRUCTION_UNKNOWN)
            break;
        struct reader own = reader_slice(&code, instruction.length);
        uint64_t word = machine == EM_X86_64 ? loaded_on_x86_64(own, instruction.length, address) : 0;
        if (word)
            g_array_append_val(loaded, word);
        if (machine == EM_AARCH64)
            follow_on_arm64((uint32_t)reader_le(&own, 4), &instruction, address, known, loaded);
        address += instruction.length;
    }
    return loaded;
}

/* Empty if there is no such function. */
static GArray *list_loads_of(const struct elf_image *image, const struct go_table *table, const char *name)
{
    struct go_function function = {0};
    uint8_t code[MAX_FUNCTION_BYTES];
    size_t size = go_table_function_named(table, name, &function)
                      ? MIN(function.end - function.start, sizeof(code))
                      : 0;
    if (size && !elf_image_read_address(image, function.start, code, size))
        size = 0;
    return list_loads(image->machine, reader_over(code, size), function.start);
}

/* The first word that the function loads, and that is not among `others`; or 0. */
static uint64_t first_load_of(const struct elf_image *image, const struct go_table *table, const char *name,
                              const GArray *others)
{
    g_autoptr(GArray) loads = list_loads_of(image, table, name);
    for (guint i = 0; i < loads->len; i++) {
        bool is_other = false;
        for (guint j = 0; others && j < others->len; j++)
            is_other |= g_array_index(others, uint64_t, j) == g_array_index(loads, uint64_t, i);
        if (!is_other)
            return g_array_index(loads, uint64_t, i);
    }
    return 0;
}

/* nextSample loads only the rate. It is mostly inlined into profilealloc, which also loads the first mcache,
 * as a processor's init does. */
struct go_heap_places go_find_heap(const struct elf_image *image, const struct go_table *table)
{
    g_autoptr(GArray) others = list_loads_of(image, table, "runtime.(*p).init");
    uint64_t rate = first_load_of(image, table, "runtime.nextSample", NULL);
    if (!rate && others->len)
        rate = first_load_of(image, table, "runtime.profilealloc", others);
    return (struct go_heap_places){first_load_of(image, table, "runtime.mProf_FlushLocked", NULL), rate};
}

/* forEachG loads the slice's pointer and its length, and no other two words that are neighbours. */
uint64_t go_find_goroutines(const struct elf_image *image, const struct go_table *table)
{
    g_autoptr(GArray) loads = list_loads_of(image, table, "runtime.forEachG");
    const uint64_t *loaded = (const uint64_t *)loads->data;
    for (guint i = 0; i < loads->len; i++) {
        for (guint j = 0; j < loads->len; j++) {
            if (loaded[j] == loaded[i] + 8)
                return loaded[i];
        }
    }
    return 0;
}

/* In every release the array begins so. */
static bool begins_wait_reasons(const struct elf_image *image, struct reader array)
{
    static const char *const first[] = {"", "GC assist marking", "IO wait"};
    struct reader sizes = array;
    char text[MAX_REASON_BYTES];
    for (size_t i = 0; i < G_N_ELEMENTS(first); i++) {
        if (!reader_bytes(&sizes, 8) || reader_le(&sizes, 8) != strlen(first[i]))
            return false;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(first); i++) {
        if (!read_string(image, &array, text, sizeof(text)) || strcmp(text, first[i]) != 0)
            return false;
    }
    return true;
}

/* Nothing says where the array ends, but no goroutine has a number beyond it. */
char **go_read_wait_reasons(const struct elf_image *image)
{
    g_autoptr(GBytes) bytes = read_data(image, ".data");
    struct reader data = reader_over_bytes(bytes);
    while (reader_left(&data) && !begins_wait_reasons(image, data))
        reader_bytes(&data, 8);
    if (!reader_left(&data))
        return NULL;
    g_autoptr(GStrvBuilder) reasons = g_strv_builder_new();
    char text[MAX_REASON_BYTES];
    for (size_t i = 0; i < MAX_WAIT_REASONS && read_string(image, &data, text, sizeof(text)); i++)
        g_strv_builder_add(reasons, text);
    return g_strv_builder_end(reasons);
}
