#include "profile/views/naming.h"

#include <string.h>

#include "base/text.h"

static enum frame_style style_in_jvm(const struct frame *frame)
{
    if (frame->kind == FRAME_JIT)
        return STYLE_JIT;
    if (frame->kind == FRAME_INTERPRETED)
        return STYLE_INTERPRETED;
    return frame->flags & FRAME_INLINED ? STYLE_INLINED : STYLE_JAVA;
}

#define RETURN_STYLE(NAME, ...)                                                                              \
    case RUNTIME_##NAME:                                                                                     \
        return frame_is_of_language(frame) ? STYLE_##NAME : STYLE_JIT;

enum frame_style frame_style_of(const struct frame *frame)
{
    switch (frame->runtime) {
    case RUNTIME_NONE:
        return STYLE_MARKER;
    case RUNTIME_KERNEL:
        return STYLE_KERNEL;
    case RUNTIME_JVM:
        return style_in_jvm(frame);
    /* Inlined native code stays native, so that hiding native frames hides it too. */
    case RUNTIME_NATIVE:
    case RUNTIME_GO:
        return frame->kind == FRAME_CPP ? STYLE_CPP : STYLE_NATIVE;
        LANGUAGES(RETURN_STYLE)
    default:
        return frame->kind == FRAME_INTERPRETED ? STYLE_SCRIPT : STYLE_JIT;
    }
}

#define LEGEND(NAME, legend, ...) legend,

const char *frame_style_name(enum frame_style style)
{
    static const char *const names[FRAME_STYLES] = {"native",         "C++", "kernel", "Java",    "inlined",
                                                    "interpreted",    "JIT", "marker", "process", "script",
                                                    LANGUAGES(LEGEND)};
    return names[style];
}

static const char *annotation(const struct frame *frame)
{
    if (frame->kind == FRAME_KERNEL)
        return "_[k]";
    if (frame->flags & FRAME_INLINED)
        return "_[i]";
    return frame->kind == FRAME_COMPILED || frame->kind == FRAME_JIT ? "_[j]" : "";
}

static bool set_name(GString *name, const char *text)
{
    g_string_truncate(name, 0);
    if (text)
        text_append_printable(name, text, -1);
    return text != NULL;
}

static void append_java_file(GString *out, const char *method, const char *file)
{
    const char *class_end = strrchr(method, '.');
    const char *package_end = class_end ? memrchr(method, '.', (size_t)(class_end - method)) : NULL;
    const char *class = package_end ? package_end + 1 : method;
    size_t start = out->len;
    text_append_printable(out, method, class - method);
    g_strdelimit(out->str + start, ".", '/');
    text_append_printable(out, file, -1);
    if (!*file && class_end && class < class_end) {
        text_append_printable(out, class, (gssize)strcspn(class + 1, "$.") + 1);
        g_string_append(out, ".java");
    }
}

static void append_file(GString *out, const struct profile *profile, const struct frame *frame)
{
    const char *file = profile_string(profile, frame->file);
    if (frame_is_java_method(frame) && (*file || frame->line) && !strchr(file, '/'))
        append_java_file(out, profile_string(profile, frame->name), file);
    else
        text_append_printable(out, file, -1);
}

void name_file(GString *file, const struct profile *profile, frame_id id)
{
    append_file(g_string_truncate(file, 0), profile, profile_frame(profile, id));
}

void name_frame(GString *name, const struct profile *profile, frame_id id, const struct naming *naming)
{
    const struct frame *frame = profile_frame(profile, id);
    set_name(name, frame->name ? profile_string(profile, frame->name) : NAME_UNKNOWN);
    if (naming->signatures)
        text_append_printable(name, profile_string(profile, frame->signature), -1);
    if (naming->lines && frame->line)
        g_string_append_printf(name, ":%u", frame->line);
    if (naming->annotate)
        g_string_append(name, annotation(frame));
    if (naming->places && (frame->file || frame->line) && frame->kind != FRAME_MARKER) {
        append_file(g_string_append_c(name, PLACE_SEPARATOR), profile, frame);
        g_string_append_printf(name, "%c%u", PLACE_SEPARATOR, frame->line);
    }
}

bool name_process(GString *name, const struct profile *profile, label_set_id id, const struct naming *naming)
{
    const char *process = profile_label(profile, id, LABEL_PROCESS);
    const char *pid = naming->pids ? profile_label(profile, id, LABEL_PID) : NULL;
    if (!set_name(name, process ? process : pid ? NAME_UNKNOWN : NULL))
        return false;
    if (pid) {
        g_string_append_c(name, '-');
        text_append_printable(name, pid, -1);
    }
    return true;
}

bool name_thread(GString *name, const struct profile *profile, label_set_id id, const struct naming *naming)
{
    if (!naming->threads)
        return false;
    if (set_name(name, profile_label(profile, id, LABEL_THREAD)))
        return true;
    if (!set_name(name, profile_label(profile, id, LABEL_TID)))
        return false;
    g_string_append_c(g_string_prepend(name, "[thread "), ']');
    return true;
}
