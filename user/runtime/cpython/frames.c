#include "runtime/cpython/frames.h"

#include "include/runtime/cpython/layout.h"
#include "runtime/cpython/lines.h"

/* Each character is a whole code point, in 1, 2 or 4 bytes. Python keeps a byte of a file's name that is not
 * UTF-8 as a lone surrogate, which gives that byte back here. */
static string_id intern_string(struct profile *dictionary, const char *prefix, struct reader characters,
                               unsigned width)
{
    if ((width != 1 && width != 2 && width != 4) || reader_left(&characters) < width)
        return 0;
    g_autoptr(GString) text = g_string_new(prefix);
    while (reader_left(&characters) >= width) {
        gunichar character = (gunichar)reader_le(&characters, width);
        if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff))
            g_string_append_c(text, (char)character);
        else
            g_string_append_unichar(text, g_unichar_validate(character) ? character : 0xfffd);
    }
    return profile_intern_bytes(dictionary, text->str, text->len);
}

void cpython_name_frame(const struct described_function *function, uint64_t position,
                        struct profile *dictionary, struct frame *frame)
{
    union cpython_facts facts = {function->facts};
    const struct reader *pieces = function->pieces;
    frame->name = intern_string(dictionary, "py::", pieces[PIECE_NAME], facts.widths[PIECE_NAME]);
    frame->file = intern_string(dictionary, "", pieces[PIECE_FILE], facts.widths[PIECE_FILE]);
    /* In this form, a table that was cut short would give its last line for all the rest. */
    bool is_cut = facts.minor_version < 10 &&
                  pieces[PIECE_LINES].size >= piece_room(DESCRIPTION_MOST_ROOM_BYTES, PIECE_LINES);
    if (facts.widths[PIECE_LINES] && !is_cut)
        frame->line =
            cpython_line(facts.minor_version, pieces[PIECE_LINES], facts.first_line, (int32_t)position);
}

static bool is_pythons(const struct profile *dictionary, const struct frame *frame)
{
    const char *name = profile_string(dictionary, frame->name);
    return frame->runtime == RUNTIME_PYTHON || g_str_has_prefix(name + (*name == '_'), "Py") ||
           g_str_has_prefix(name, "take_gil") || g_str_has_prefix(name, "drop_gil");
}

/* CPython's locks are semaphores, and it waits on a condition variable only to take the GIL or to hand it
 * over. That holds in a stripped file too, where take_gil has no name. But the file may hold other code with
 * threads of its own, so then some caller must be Python's. */
const char *cpython_explain_call(const struct profile *dictionary, const frame_id *frames, size_t count)
{
    const struct frame *callee = profile_frame(dictionary, frames[0]);
    const char *called = profile_string(dictionary, callee->name);
    if (!strstr(called, "pthread_cond_") || !strstr(called, "wait"))
        return NULL;
    for (size_t i = 1; i < count; i++) {
        const struct frame *caller = profile_frame(dictionary, frames[i]);
        if (is_pythons(dictionary, caller))
            return MARKER_GIL_WAIT;
        if (i == 1 && !(caller->flags & FRAME_UNNAMED))
            break;
    }
    return NULL;
}
