/* The offsets are the same on x86-64 and arm64. tests/cli/test_python_layouts.py compares each with the
 * version's own headers. */
#include "runtime/cpython/versions.h"

#include <glib.h>

/* With no GIL, every object begins with this much more. */
#define FREE_THREADED_HEAD_BYTES 16

static const struct cpython_layout layouts[] = {
    {
        .minor_version = 8,
        .frames = FRAMES_ARE_OBJECTS,
        .interpreters_head = 32,
        .interpreter = {.next = 0, .threads_head = 8},
        .gil = {.after_head = 1120},
        .thread = {.thread_id = 176, .frame = 24},
        .frame = {.bytes = 108, .previous = 24, .code = 32, .position = 104},
        .code = {.bytes = 176, .name = 112, .filename = 104, .linetable = 120, .firstlineno = 40},
    },
    {
        .minor_version = 9,
        .frames = FRAMES_ARE_OBJECTS,
        .interpreters_head = 32,
        .interpreter = {.next = 0, .threads_head = 8},
        .gil = {.after_head = 320},
        .thread = {.thread_id = 176, .frame = 24},
        .frame = {.bytes = 108, .previous = 24, .code = 32, .position = 104, .gen = 96, .stacktop = 72},
        .code = {.bytes = 176, .name = 112, .filename = 104, .linetable = 120, .firstlineno = 40},
    },
    {
        .minor_version = 10,
        .frames = FRAMES_ARE_OBJECTS,
        .interpreters_head = 32,
        .interpreter = {.next = 0, .threads_head = 8},
        .gil = {.after_head = 320},
        .thread = {.thread_id = 176, .frame = 24},
        .frame = {.bytes = 100, .previous = 24, .code = 32, .position = 96, .gen = 88, .stacktop = 80},
        .code = {.bytes = 176, .name = 112, .filename = 104, .linetable = 120, .firstlineno = 40},
    },
    {
        .minor_version = 11,
        .frames = FRAMES_BY_CFRAME,
        .interpreters_head = 40,
        .interpreter = {.next = 0, .threads_head = 16},
        .gil = {.after_head = 320},
        .thread =
            {.thread_id = 152, .native_thread_id = 160, .cframe = 56, .frame = 8, .previous_cframe = 16},
        .frame = {.bytes = 70, .previous = 48, .code = 32, .position = 56, .owner = 69},
        .code = {.bytes = 184,
                 .name = 128,
                 .filename = 112,
                 .linetable = 136,
                 .firstlineno = 72,
                 .firsttraceable = 168},
    },
    {
        .minor_version = 12,
        .frames = FRAMES_BY_CFRAME,
        .interpreters_head = 40,
        .interpreter = {.next = 0, .threads_head = 72, .gil = 384},
        .thread = {.thread_id = 136, .native_thread_id = 144, .cframe = 56, .frame = 0, .previous_cframe = 8},
        .frame = {.bytes = 71, .previous = 8, .code = 0, .position = 56, .owner = 70},
        .code = {.bytes = 192,
                 .name = 128,
                 .filename = 112,
                 .linetable = 136,
                 .firstlineno = 68,
                 .firsttraceable = 176},
    },
    {
        .minor_version = 13,
        .frames = FRAMES_WITH_SHIMS,
        .interpreters_head = 632,
        .interpreter = {.next = 7264, .threads_head = 7344, .gil = 16},
        .thread = {.thread_id = 152, .native_thread_id = 160, .frame = 72},
        .frame = {.bytes = 71, .previous = 8, .code = 0, .position = 56, .owner = 70},
        .code = {.bytes = 200,
                 .name = 128,
                 .filename = 112,
                 .linetable = 136,
                 .firstlineno = 68,
                 .firsttraceable = 184},
    },
    {
        .minor_version = 14,
        .frames = FRAMES_WITH_SHIMS,
        .interpreters_head = 808,
        .interpreter = {.next = 7272, .threads_head = 7344, .gil = 16},
        .thread = {.thread_id = 152, .native_thread_id = 160, .frame = 72},
        .frame = {.bytes = 75, .previous = 8, .code = 0, .position = 56, .owner = 74},
        .code = {.bytes = 208,
                 .name = 128,
                 .filename = 112,
                 .linetable = 136,
                 .firstlineno = 68,
                 .firsttraceable = 192},
    },
};
G_STATIC_ASSERT(G_N_ELEMENTS(layouts) == CPYTHON_NEWEST_MINOR - CPYTHON_OLDEST_MINOR + 1);

static void free_threads(struct cpython_layout *layout)
{
    __u16 *in_objects[] = {
        &layout->object_bytes,        &layout->code.bytes,         &layout->code.name,
        &layout->code.filename,       &layout->code.linetable,     &layout->code.firstlineno,
        &layout->code.firsttraceable, &layout->string.ascii_bytes, &layout->string.compact_bytes};
    for (size_t i = 0; i < G_N_ELEMENTS(in_objects); i++)
        *in_objects[i] += FREE_THREADED_HEAD_BYTES;
    if (layout->minor_version < 14)
        return;
    layout->code.tlbc = 224;
    layout->code.bytes = 232;
    layout->frame.tlbc_index = 72;
    layout->frame.owner = 78;
    layout->frame.bytes = 79;
    layout->string.kind_shift = 8;
}

bool cpython_find_layout(unsigned minor_version, bool is_free_threaded, struct cpython_layout *layout)
{
    if (minor_version < (is_free_threaded ? 13 : CPYTHON_OLDEST_MINOR) ||
        minor_version > CPYTHON_NEWEST_MINOR)
        return false;
    *layout = layouts[minor_version - CPYTHON_OLDEST_MINOR];
    layout->object_bytes = 16;
    layout->string.ascii_bytes = minor_version < 12 ? 48 : 40;
    layout->string.compact_bytes = minor_version < 12 ? 72 : 56;
    layout->string.kind_shift = 2;
    /* With no GIL by default, there is still one to turn on, and it begins with that switch. */
    layout->gil.last_holder = is_free_threaded ? 16 : 8;
    layout->gil.locked = layout->gil.last_holder + 8;
    layout->gil.cond = layout->gil.last_holder + 24;
    if (is_free_threaded)
        free_threads(layout);
    return true;
}
