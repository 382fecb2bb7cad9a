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
    if (facts.minor_version >= 10 ||
        pieces[PIECE_LINES].size < piece_room(DESCRIPTION_MOST_ROOM_BYTES, PIECE_LINES))
        frame->line =
            cpython_line(facts.minor_version, pieces[PIECE_LINES], facts.first_line, (int32_t)position);
}

/* CPython's locks are semaphores, and it waits on a condition variable only to take the GIL or to hand it
 * over. That holds in a stripped file too, where take_gil has no name. A caller that has one must be
 * CPython's, since a build may have other libraries linked in. */
const char *cpython_explain_call(const struct profile *dictionary, const struct frame *caller,
                                 const struct frame *callee)
{
    const char *called = profile_string(dictionary, callee->name),
               *name = profile_string(dictionary, caller->name);
    if (!strstr(called, "pthread_cond_") || !strstr(called, "wait") || callee->module == caller->module)
        return NULL;
    bool is_own = caller->flags & FRAME_UNNAMED || caller->runtime == RUNTIME_PYTHON || strstr(name, "Py") ||
                  strstr(name, "_gil");
    return is_own ? MARKER_GIL_WAIT : NULL;
}
