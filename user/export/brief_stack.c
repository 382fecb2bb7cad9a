#include "export/brief_stack.h"

#include <string.h>

#include "base/text.h"
#include "profile/analysis/own_code.h"

enum {
    MOST_FRAMES = 3,
    ENOUGH_COLUMNS = 50, /* no frame is begun after these */
};

static void append_own_frames(GString *text, const struct profile *profile, struct frame_span stack,
                              size_t most, const struct naming *naming)
{
    frame_id own[MOST_FRAMES];
    size_t count = own_frames(profile, stack.frames, stack.depth, own, most), start = text->len;
    g_autoptr(GString) name = g_string_new(NULL);
    for (size_t i = 0; i < count && text->len - start < ENOUGH_COLUMNS; i++) {
        name_frame(name, profile, own[i], naming);
        g_string_append_printf(text, "%s%s", i ? " < " : "", name->str);
    }
    if (!count)
        g_string_append(text, NAME_UNKNOWN);
}

void brief_stack_append(GString *text, const struct profile *profile, struct frame_span stack,
                        const struct naming *naming)
{
    append_own_frames(text, profile, stack, MOST_FRAMES, naming);
}

void brief_pause_append(GString *text, const struct profile *profile, struct frame_span stack,
                        const struct naming *naming)
{
    g_autoptr(GString) name = g_string_new(NULL);
    for (size_t i = 0; i < stack.depth; i++) {
        name_frame(name, profile, stack.frames[i], naming);
        g_string_append_printf(text, "%s%s", i ? ", " : "", name->str);
    }
}

static bool is_timeout(const struct profile *profile, frame_id id)
{
    const char *name = profile_string(profile, profile_frame(profile, id)->name);
    return strcmp(name, "hrtimer_wakeup") == 0 || strcmp(name, "process_timeout") == 0;
}

static bool is_kernels_waking(const struct profile *profile, frame_id id)
{
    const struct frame *frame = profile_frame(profile, id);
    const char *name = profile_string(profile, frame->name);
    return frame->kind == FRAME_KERNEL && !is_timeout(profile, id) &&
           (strstr(name, "wake") || strstr(name, "poll_callback"));
}

void brief_waker_append(GString *text, const struct profile *profile, const struct wakeup *wakeup,
                        const struct naming *naming)
{
    struct frame_span stack = wakeup->waker;
    while (stack.depth && is_kernels_waking(profile, stack.frames[stack.depth - 1]))
        stack.depth--;
    if (wakeup->kind == WAKER_IS_INTERRUPT && stack.depth &&
        is_timeout(profile, stack.frames[stack.depth - 1])) {
        g_string_append(text, "a timer");
        return;
    }
    text_append_printable(text, wakeup->kind == WAKER_IS_THREAD ? wakeup->waker_thread : "an interrupt", -1);
    if (stack.depth)
        append_own_frames(g_string_append(text, " in "), profile, stack, 1, naming);
}
