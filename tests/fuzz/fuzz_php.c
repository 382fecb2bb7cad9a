/* The name, class and file that a process can make the programs send for a PHP function. */
#include "fuzz.h"

#include <stdlib.h>

#include "runtime/interpreters.h"

enum {
    ROOM_BYTES = 2048
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader input = reader_over(data, size);
    uint64_t position = reader_le(&input, 6);
    g_autofree struct description *description = g_malloc0(sizeof(*description) + ROOM_BYTES);
    *description = (struct description){.facts = reader_le(&input, 4), .room_bytes = ROOM_BYTES};
    for (enum description_piece piece = 0; piece < PIECES; piece++) {
        size_t wanted = reader_u8(&input);
        description->sizes[piece] = (uint32_t)MIN(wanted, reader_left(&input));
        if (description->sizes[piece])
            memcpy((char *)(description + 1) + piece_start(ROOM_BYTES, piece),
                   reader_bytes(&input, description->sizes[piece]), description->sizes[piece]);
    }
    AUTO(profile) profile = profile_create();
    g_autoptr(GBytes) packed = description_pack(description, sizeof(*description) + ROOM_BYTES);
    frame_id id =
        interpreters_frame(word_tagged(INTERPRETER_PHP, TAG_POSITION, position), packed, NULL, profile);
    const struct frame *frame = profile_frame(profile, id);
    if (!frame->name || !g_utf8_validate(profile_string(profile, frame->name), -1, NULL) ||
        !g_utf8_validate(profile_string(profile, frame->file), -1, NULL) || frame->line > INT32_MAX)
        abort();
    return 0;
}
