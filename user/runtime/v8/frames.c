#include "runtime/v8/frames.h"

#include "include/runtime/v8/layout.h"
#include "include/runtime/v8/line_ends.h"

#define REPLACEMENT_CHARACTER 0xfffd

static void append_utf16(GString *text, struct reader units)
{
    while (reader_left(&units) >= 2) {
        gunichar character = (gunichar)reader_le(&units, 2);
        struct reader rest = units;
        gunichar low = reader_left(&rest) >= 2 ? (gunichar)reader_le(&rest, 2) : 0;
        if (character >> 10 == 0xd800 >> 10 && low >> 10 == 0xdc00 >> 10) {
            character = 0x10000 + ((character & 1023) << 10 | (low & 1023));
            units = rest;
        }
        g_string_append_unichar(text, g_unichar_validate(character) ? character : REPLACEMENT_CHARACTER);
    }
}

static GString *join_segments(struct reader piece)
{
    GString *text = g_string_new(NULL);
    while (reader_left(&piece) > 2) {
        uint64_t head = reader_le(&piece, 2);
        struct reader characters =
            reader_slice(&piece, MIN(head & ~V8_SEGMENT_IS_UTF16, reader_left(&piece)));
        if (head & V8_SEGMENT_IS_UTF16)
            append_utf16(text, characters);
        while (!(head & V8_SEGMENT_IS_UTF16) && reader_left(&characters))
            g_string_append_unichar(text, reader_u8(&characters));
    }
    return text;
}

/* 0 if it cannot be had. */
static uint32_t line_of_place(const struct described_function *function, uint32_t place)
{
    union v8_facts facts = {function->facts};
    if (!facts.source_address || !place)
        return place;
    size_t bytes = (size_t)(place - 1) << facts.is_source_utf16, words = bytes / 8 + 1;
    g_autofree __u64 *source = g_new0(__u64, words + 1);
    if (!function->files || !function->files->read(function->files->data, facts.source_file,
                                                   facts.source_address, source, bytes + 2))
        return 0;
    const struct v8_lanes lanes = v8_lanes_of(facts.is_source_utf16);
    uint64_t line = 1;
    for (size_t i = 0; i < words; i++)
        line += v8_count_line_ends(&lanes, source[i], source[i + 1],
                                   i + 1 < words ? UINT64_MAX : (1ULL << bytes % 8 * 8) - 1);
    return (uint32_t)line;
}

void v8_name_frame(const struct described_function *function, uint64_t word, struct profile *dictionary,
                   struct frame *frame)
{
    union v8_position position = {word};
    if (position.tier == V8_REGEXP) {
        frame->name = profile_intern(dictionary, "RegExp");
        frame->kind = FRAME_JIT;
        return;
    }
    frame->kind = position.tier == V8_INTERPRETED ? FRAME_INTERPRETED : FRAME_COMPILED;
    frame->flags = position.tier == V8_INLINED ? FRAME_INLINED : 0;
    g_autoptr(GString) name = join_segments(function->pieces[PIECE_NAME]);
    g_autoptr(GString) file = join_segments(function->pieces[PIECE_FILE]);
    if (!name->len && (union v8_facts){function->facts}.has_script) {
        const char *slash = strrchr(file->str, '/');
        uint32_t first_line = line_of_place(function, position.start);
        g_string_printf(name, "<anonymous> %s", slash ? slash + 1 : file->str);
        if (first_line)
            g_string_append_printf(name, ":%u", first_line);
    }
    frame->name = profile_intern_bytes(dictionary, name->str, name->len);
    frame->file = profile_intern_bytes(dictionary, file->str, file->len);
    frame->line = line_of_place(function, position.place);
}
