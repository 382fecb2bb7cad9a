#include "export/brief_stack.h"

#include "profile/analysis/own_code.h"

enum {
    MOST_FRAMES = 3,
    ENOUGH_COLUMNS = 60, /* no frame is begun after these */
};

void brief_stack_append(GString *text, const struct profile *profile, const frame_id *frames, size_t depth,
                        const struct naming *naming)
{
    frame_id own[MOST_FRAMES];
    size_t count = own_frames(profile, frames, depth, own, MOST_FRAMES), start = text->len;
    g_autoptr(GString) name = g_string_new(NULL);
    for (size_t i = 0; i < count && text->len - start < ENOUGH_COLUMNS; i++) {
        name_frame(name, profile, own[i], naming);
        g_string_append_printf(text, "%s%s", i ? " < " : "", name->str);
    }
    if (!count)
        g_string_append(text, NAME_UNKNOWN);
}

void brief_waker_append(GString *text, const struct profile *profile, const frame_id *frames, size_t depth,
                        const struct naming *naming)
{
    g_autoptr(GString) name = g_string_new(NULL);
    name_frame(name, profile, frames[--depth], naming);
    g_string_append(text, name->str);
    g_autofree frame_id *upright = g_new(frame_id, depth);
    for (size_t i = 0; i < depth; i++)
        upright[i] = frames[depth - 1 - i];
    if (depth)
        brief_stack_append(g_string_append(text, " in "), profile, upright, depth, naming);
}
