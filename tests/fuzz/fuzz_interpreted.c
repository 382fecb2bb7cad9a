/* What a process can make the programs send of an interpreter: a description, whose names and line table are
 * decoded for every version and width; and a list of frames to join to a stack. */
#include "fuzz.h"

#include <stdlib.h>

#include "include/runtime/cpython/layout.h"
#include "runtime/interleave.h"
#include "runtime/interpreters.h"

static void name_as_python(const uint8_t *data, size_t size)
{
    enum {
        ROOM_BYTES = 2048
    };
    struct reader input = reader_over(data, size);
    uint32_t position = (uint32_t)reader_le(&input, 2);
    union cpython_facts facts = {.first_line = (int32_t)reader_le(&input, 4),
                                 .widths = {reader_u8(&input) % 8, reader_u8(&input) % 8, 1}};
    g_autofree struct description *description = g_malloc0(sizeof(*description) + ROOM_BYTES);
    description->room_bytes = ROOM_BYTES;
    for (enum description_piece piece = 0; piece < PIECES; piece++) {
        size_t wanted = piece == PIECE_LINES ? piece_room(ROOM_BYTES, piece) : reader_u8(&input);
        description->sizes[piece] = (uint32_t)MIN(wanted, reader_left(&input));
        if (description->sizes[piece])
            memcpy((char *)(description + 1) + piece_start(ROOM_BYTES, piece),
                   reader_bytes(&input, description->sizes[piece]), description->sizes[piece]);
    }
    AUTO(profile) profile = profile_create();
    for (facts.minor_version = 9; facts.minor_version <= 11; facts.minor_version++) {
        description->facts = facts.word;
        g_autoptr(GBytes) packed = description_pack(description, sizeof(*description) + ROOM_BYTES);
        frame_id id = interpreters_frame(word_tagged(INTERPRETER_CPYTHON, TAG_POSITION, position), packed,
                                         NULL, profile);
        const struct frame *frame = profile_frame(profile, id);
        if (!frame->name || !g_utf8_validate(profile_string(profile, frame->name), -1, NULL) ||
            !g_utf8_validate(profile_string(profile, frame->file), -1, NULL) || frame->line > INT32_MAX)
            abort();
    }
}

/* Two bytes make a word. */
static void join(const uint8_t *data, size_t size)
{
    size_t count = size / 2;
    g_autofree __u64 *words = g_new(__u64, count + 1);
    for (size_t i = 0; i < count; i++) {
        unsigned choice = data[2 * i] % (TAG_END + 4);
        words[i] = choice <= TAG_END ? word_tagged(data[2 * i] >> 7, choice, data[2 * i + 1])
                                     : word_make(choice == TAG_END + 1 ? WORD_NATIVE : WORD_FUNCTION, i);
    }
    for (enum walk_end end = WALK_WHOLE; end <= WALK_TRUNCATED; end++) {
        g_autoptr(GArray) joined = g_array_new(FALSE, FALSE, sizeof(__u64));
        interleave(words, count, end, joined);
        for (guint i = 0; i < joined->len; i++) {
            if (word_kind(g_array_index(joined, __u64, i)) == WORD_FUNCTION && ++i == joined->len)
                abort();
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    name_as_python(data, size);
    join(data, size);
    return 0;
}
