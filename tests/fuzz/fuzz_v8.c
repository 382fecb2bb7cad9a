/* What V8's step makes of a heap that holds anything: the decoders of position tables, strings and names, in
 * every known version. The input serves twice, as the bytes of an array and as a heap of words. */
#include "fuzz.h"

#include <stdlib.h>

#include "bpf/runtime/v8/frames.h"
#include "runtime/interpreters.h"
#include "runtime/v8/versions.h"

enum {
    HEAP = 1 << 20,
    HEAP_WORDS = 512,
    ARRAY = 2 << 20,
    ARRAY_BYTES = 16384,
    MAPS = 3 << 20, /* one for each type */
    MAP_BYTES = 16,
    TYPES = 512,
};

struct target {
    __u64 heap[HEAP_WORDS];
    __u64 array[2 + ARRAY_BYTES / 8 + 1];
    __u16 maps[TYPES][MAP_BYTES / 2];
    struct profile *profile;
    struct walk walk;
};

static bool read_part(const void *part, size_t part_bytes, __u64 offset, void *buffer, size_t size)
{
    return offset < part_bytes && size <= part_bytes - offset &&
           memcpy(buffer, (const char *)part + offset, size);
}

WALK_INLINE bool walk_read(struct walk *walk, __u64 address, void *buffer, __u32 size)
{
    const struct target *target = walk->environment;
    return read_part(target->heap, sizeof(target->heap), address - HEAP, buffer, size) ||
           read_part(target->array, sizeof(target->array), address - ARRAY, buffer, size) ||
           read_part(target->maps, sizeof(target->maps), address - MAPS, buffer, size);
}

static bool read_file(void *walk, uint32_t file G_GNUC_UNUSED, uint64_t address, void *buffer, size_t size)
{
    return walk_read(walk, address, buffer, (__u32)size);
}

static void name(struct walk *walk, const struct description *description, __u64 position)
{
    struct profile *profile = ((struct target *)walk->environment)->profile;
    g_autoptr(GBytes) packed = description_pack(description, sizeof(*description) + BUILT_ROOM_BYTES);
    if (!packed)
        abort();
    frame_id id = interpreters_frame(word_tagged(INTERPRETER_V8, TAG_POSITION, position), packed,
                                     &(struct numbered_files){read_file, walk}, profile);
    const struct frame *frame = profile_frame(profile, id);
    if (!frame->name || !g_utf8_validate(profile_string(profile, frame->name), -1, NULL) ||
        !g_utf8_validate(profile_string(profile, frame->file), -1, NULL))
        abort();
}

WALK_INLINE void walk_describe_built(struct walk *walk, __u64 id G_GNUC_UNUSED,
                                     struct built_description *built)
{
    name(walk, &built->description, 0);
}

WALK_INLINE void walk_describe(struct walk *walk G_GNUC_UNUSED, __u64 id G_GNUC_UNUSED)
{
}

WALK_INLINE bool walk_is_described(struct walk *walk G_GNUC_UNUSED, __u64 id G_GNUC_UNUSED)
{
    return false;
}

WALK_INLINE __u64 walk_recall(struct walk *walk G_GNUC_UNUSED, __u64 key G_GNUC_UNUSED)
{
    return 0;
}

WALK_INLINE void walk_remember(struct walk *walk G_GNUC_UNUSED, __u64 key G_GNUC_UNUSED,
                               __u64 value G_GNUC_UNUSED)
{
}

static __u64 map_of(__u64 type)
{
    return MAPS + type % TYPES * MAP_BYTES + 1;
}

/* Two bytes make a word, which is likely to lead somewhere. */
static __u64 make_word(const struct v8_layout *layout, __u8 kind, __u8 number)
{
    const __u16 types[] = {layout->type.shared,   layout->type.script, layout->type.debug_info,
                           layout->type.bytecode, layout->type.code,   layout->type.scope_info,
                           layout->type.stream};
    const __u64 words[] = {HEAP + 8 * number + 1,
                           map_of(types[number % G_N_ELEMENTS(types)]),
                           map_of(number % 32),
                           (__u64)number << 32,
                           (__u64)(__s8)number << (kind / 8 * 2),
                           ARRAY + 1,
                           ARRAY + V8_ARRAY_DATA + number,
                           number};
    return words[kind % G_N_ELEMENTS(words)];
}

static void list_functions(struct walk *walk)
{
    struct v8_state *state = v8_state(walk);
    for (__u64 object = HEAP + 1; object < HEAP + 8 * 64; object += 8) {
        walk->depth = 0;
        if (v8_open_code(walk, object, object + state->layout.code.instructions))
            v8_list_code(walk, state->code.shared ? state->code.shared : HEAP + 1, state->code.start + 1);
        else if (v8_open_function(walk, object))
            state->listed_shared = object;
        for (unsigned count = 0; state->listed_shared; count++) {
            v8_push_listed(walk);
            if (count > UINT16_MAX)
                abort();
        }
        v8_clear_description(walk);
        v8_gather_string(walk, PIECE_NAME, object);
        v8_send_description(walk);
    }
}

static void search_tables(struct walk *walk, size_t size, __u64 offset)
{
    struct v8_state *state = v8_state(walk);
    const __u64 bytes = ARRAY + V8_ARRAY_DATA;
    state->code = (struct v8_code){.start = bytes, .data = ARRAY + 1, .positions = ARRAY + 1};
    state->layout.bytecode_sizes = bytes;
    state->layout.bytecode_count = (__u16)(size / 3);
    v8_find_optimized_position(walk, bytes + offset);
    v8_find_baseline_position(walk, bytes + offset);
    state->code.first_exit = 1;
    state->code.kind = state->layout.code.baseline_kind + 1 + offset % 2;
    v8_find_optimized_position(walk, bytes + offset);
    /* Deoptimization data with one exit. */
    __u64 *data = ((struct target *)walk->environment)->heap;
    data[1] = 100ULL << 32;
    data[2 + V8_TRANSLATIONS] = ARRAY + 1;
    data[2 + V8_FIRST_TRANSLATION] = offset % size << 32;
    state->code.data = HEAP + 1;
    if (v8_open_translation(walk, 0))
        v8_pass_operations(walk);
}

static __u32 count_lines_plainly(const uint8_t *text, size_t count, bool is_utf16)
{
    __u32 line = 1;
    for (size_t i = 0; i < count; i++) {
        unsigned character = is_utf16 ? text[2 * i] | text[2 * i + 1] << 8 : text[i];
        unsigned next = is_utf16 ? text[2 * i + 2] | text[2 * i + 3] << 8 : text[i + 1];
        line += character == '\n' || (character == '\r' && next != '\n') || (character | 1) == 0x2029;
    }
    return line;
}

/* The array becomes a string. */
static void count_lines(struct target *target, size_t size, bool is_utf16)
{
    size_t length = size >> is_utf16;
    target->array[0] = map_of(is_utf16 ? V8_SEQUENTIAL : V8_ONE_BYTE);
    target->array[1] = (__u64)length << 32;
    v8_state(&target->walk)->function = (struct v8_function){.source = ARRAY + 1};
    if (v8_find_place(&target->walk, length + 1) !=
        count_lines_plainly((const uint8_t *)(target->array + 2), length, is_utf16))
        abort();
}

static void name_any_bytes(struct walk *walk, const uint8_t *data, size_t size)
{
    struct built_description *built = &v8_state(walk)->built;
    struct reader input = reader_over(data, size);
    union v8_facts facts = {reader_le(&input, 8)};
    __u64 position = reader_le(&input, 2) << 23 | reader_le(&input, 1) << 40 | 1;
    facts.source_address = facts.source_address & 1 ? ARRAY : 0;
    built->description = (struct description){.facts = facts.word, .room_bytes = BUILT_ROOM_BYTES};
    for (enum description_piece piece = PIECE_NAME; piece <= PIECE_FILE; piece++) {
        size_t wanted = reader_u8(&input), taken = MIN(wanted, reader_left(&input));
        built->description.sizes[piece] = (__u32)taken;
        if (taken)
            memcpy(built->room + piece_start(BUILT_ROOM_BYTES, piece), reader_bytes(&input, taken), taken);
    }
    name(walk, &built->description, position);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const unsigned versions[][2] = {{10, 2}, {11, 3}, {12, 4}, {13, 6}};
    if (size < 2 || size > ARRAY_BYTES)
        return 0;
    g_autofree struct target *target = g_new0(struct target, 1);
    AUTO(profile) profile = profile_create();
    target->profile = profile;
    struct walk *walk = &target->walk;
    walk->environment = target;
    struct v8_layout *layout = &v8_state(walk)->layout;
    const unsigned *version = versions[size % G_N_ELEMENTS(versions)];
    if (!v8_find_layout(version[0], version[1], layout))
        abort();
    for (size_t type = 0; type < TYPES; type++)
        target->maps[type][V8_MAP_INSTANCE_TYPE / 2] = (__u16)type;
    for (size_t i = 0; i < HEAP_WORDS && 2 * i + 1 < size; i++)
        target->heap[i] = make_word(layout, data[2 * i], data[2 * i + 1]);
    target->array[0] = map_of(layout->type.bytecode);
    target->array[1] = (__u64)size << 32;
    memcpy(target->array + 2, data, size);

    list_functions(walk);
    search_tables(walk, size, data[size - 1] * (__u64)data[size - 2]);
    count_lines(target, size, false);
    count_lines(target, size, true);
    name_any_bytes(walk, data, size);
    return 0;
}
