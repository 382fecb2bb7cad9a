#include "runtime/perf_map/names.h"

#include <string.h>

#include "profile/model/java_name.h"

#define INLINE_ARROW "->"
#define MAX_INLINE_DEPTH 256

/* Each reader gets a copy of the text that it may cut up, and is false for another dialect. */
typedef bool dialect_reader(struct profile *profile, char *text, struct frame *frame);

/* Ends the text at `at`, and returns what follows the separator there. */
static char *cut(char *at, size_t separator_length)
{
    *at = '\0';
    return at + separator_length;
}

/* Takes ":NUMBER" off the end. */
static bool cut_number(char *text, uint32_t *number)
{
    char *colon = strrchr(text, ':');
    guint64 value = 0;
    if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT32_MAX, &value, NULL))
        return false;
    *colon = '\0';
    *number = (uint32_t)value;
    return true;
}

static void set_java_name(struct profile *profile, struct frame *frame, char *class_name, const char *method)
{
    g_autofree char *name = java_method_name(class_name, method);
    frame->name = profile_intern(profile, name);
    frame->kind = FRAME_COMPILED;
    frame->runtime = RUNTIME_JVM;
}

static void set_java_descriptor(struct profile *profile, struct frame *frame, const char *descriptor)
{
    g_autofree char *parameters = java_parameters(descriptor);
    frame->signature = profile_intern(profile, parameters);
}

/* py::Class.method:/path/file.py */
static bool read_python(struct profile *profile, char *text, struct frame *frame)
{
    char *colon = g_str_has_prefix(text, "py::") ? strchr(text + strlen("py::"), ':') : NULL;
    if (!colon)
        return false;
    frame->file = profile_intern(profile, cut(colon, 1));
    frame->name = profile_intern(profile, text);
    frame->kind = FRAME_INTERPRETED;
    frame->runtime = RUNTIME_PYTHON;
    return true;
}

/* What follows the tag of a JavaScript function, or NULL. */
static char *after_node_tag(char *text)
{
    static const char *const tags[] = {
        "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"};
    for (size_t i = 0; i < G_N_ELEMENTS(tags); i++)
        if (g_str_has_prefix(text, tags[i]))
            return text + strlen(tags[i]);
    return NULL;
}

/* JS:*name /path/file.js:LINE:COLUMN, where the mark gives the tier and the name may be empty. */
static bool read_node(struct profile *profile, char *text, struct frame *frame)
{
    char *name = after_node_tag(text);
    if (!name)
        return false;
    frame->kind = *name == '~' ? FRAME_INTERPRETED : FRAME_COMPILED;
    frame->runtime = RUNTIME_V8;
    name += *name && strchr("~^+*", *name);
    if (cut_number(name, &frame->line))
        cut_number(name, &frame->line);
    /* Both the name ("get size") and the path may hold spaces. */
    char *space = strstr(name, " /");
    if (!space)
        space = strrchr(name, ' ');
    const char *file = space ? cut(space, 1) : "";
    const char *slash = strrchr(file, '/');
    g_autofree char *anonymous =
        *name ? NULL : g_strdup_printf("<anonymous> %s:%u", slash ? slash + 1 : file, frame->line);
    frame->name = profile_intern(profile, anonymous ? anonymous : name);
    frame->file = profile_intern(profile, file);
    return true;
}

/* instance bool [Assembly] Namespace.Class::Method(int32)[Tier] */
static bool read_dotnet(struct profile *profile, char *text, struct frame *frame)
{
    char *colons = strstr(text, "::");
    char *name = colons ? g_strrstr_len(text, colons - text, "] ") : NULL;
    char *assembly = name ? g_strrstr_len(text, name - text, " [") : NULL;
    char *open = colons ? strchr(colons, '(') : NULL;
    char *close = open ? strrchr(open, ')') : NULL;
    if (!assembly || !close)
        return false;
    frame->signature = profile_intern_bytes(profile, open, (size_t)(close + 1 - open));
    cut(open, 1);
    frame->name = profile_intern(profile, cut(name, 2));
    frame->module = profile_intern(profile, assembly + 2);
    frame->kind = FRAME_COMPILED;
    frame->runtime = RUNTIME_DOTNET;
    return true;
}

/* perf-map-agent: Ljava/util/HashMap;::get, perhaps with a descriptor or (File.java:LINE) after it. Its
 * option dottedclass gives java.util.HashMap::get. */
static bool read_perf_map_agent(struct profile *profile, char *text, struct frame *frame)
{
    char *colons = strstr(text, "::");
    if (!colons || colons == text || strchr(text, ' ') || strchr(text, ':') != colons)
        return false;
    bool is_internal = *text == 'L' && colons[-1] == ';';
    char *method = cut(colons - is_internal, is_internal + strlen("::"));
    if (!is_internal && !strchr(text, '.'))
        return false;
    char *open = strchr(method, '(');
    char *place = open && strchr(open, ':') && g_str_has_suffix(open, ")") ? strrchr(open, '(') : NULL;
    if (place) {
        place[strlen(place) - 1] = '\0';
        cut_number(place + 1, &frame->line);
        frame->file = profile_intern(profile, cut(place, 1));
    }
    if (open && *open) {
        set_java_descriptor(profile, frame, open);
        cut(open, 1);
    }
    set_java_name(profile, frame, text + is_internal, method);
    return true;
}

/* Both HotSpot and OpenJ9 write Class.method, then a parenthesis. */
static bool read_java_method(struct profile *profile, char *name, char *open, struct frame *frame)
{
    cut(open, 1);
    char *dot = strrchr(name, '.');
    if (!dot || dot == name || strpbrk(name, " :"))
        return false;
    const char *method = cut(dot, 1);
    set_java_name(profile, frame, name, method);
    return true;
}

/* double Spin.f(int, java.lang.String) */
static bool read_hotspot(struct profile *profile, char *text, struct frame *frame)
{
    char *space = strchr(text, ' ');
    char *open = strchr(text, '(');
    if (!space || !open || open < space || !g_str_has_suffix(text, ")") || strchr(text, ':'))
        return false;
    g_autofree char *parameters = g_strdup(open);
    if (!read_java_method(profile, space + 1, open, frame))
        return false;
    frame->signature = profile_intern(profile, parameters);
    return true;
}

/* java/util/HashMap.get(Ljava/lang/Object;)Ljava/lang/Object;_warm */
static bool read_openj9(struct profile *profile, char *text, struct frame *frame)
{
    char *open = strchr(text, '(');
    char *close = open ? strchr(open, ')') : NULL;
    if (!close)
        return false;
    char *result = close + 1 + strspn(close + 1, "[");
    char *last = *result == 'L' ? strchr(result, ';') : result;
    if (!last || !*last || last[1] != '_')
        return false;
    g_autofree char *descriptor = g_strndup(open, (size_t)(last + 1 - open));
    if (!read_java_method(profile, text, open, frame))
        return false;
    set_java_descriptor(profile, frame, descriptor);
    return true;
}

static bool try_dialect(dialect_reader *read, struct profile *profile, const char *text, struct frame *frame)
{
    g_autofree char *copy = g_strdup(text);
    *frame = (struct frame){.kind = FRAME_JIT};
    return read(profile, copy, frame);
}

static struct frame frame_of(struct profile *profile, const char *text)
{
    static dialect_reader *const dialects[] = {read_python,         read_node,    read_dotnet,
                                               read_perf_map_agent, read_hotspot, read_openj9};
    struct frame frame;
    for (size_t i = 0; i < G_N_ELEMENTS(dialects); i++)
        if (try_dialect(dialects[i], profile, text, &frame))
            return frame;
    return (struct frame){.name = profile_intern(profile, text), .kind = FRAME_JIT};
}

/* perf-map-agent writes inlining as OUTER->INNER, or as INNER in OUTER. Other runtimes have both within their
 * names, so every part must be in its dialect. Gives the parts innermost first, or NULL. */
static char **split_inlined(struct profile *profile, const char *text)
{
    bool has_arrows = strstr(text, INLINE_ARROW) != NULL;
    g_auto(GStrv) parts = g_strsplit(text, has_arrows ? INLINE_ARROW : " in ", MAX_INLINE_DEPTH);
    size_t count = g_strv_length(parts);
    struct frame frame;
    for (size_t i = 0; i < count; i++)
        if (count < 2 || !try_dialect(read_perf_map_agent, profile, parts[i], &frame))
            return NULL;
    for (size_t i = 0; has_arrows && i < count / 2; i++) {
        char *outer = parts[i];
        parts[i] = parts[count - 1 - i];
        parts[count - 1 - i] = outer;
    }
    return count ? g_steal_pointer(&parts) : NULL;
}

void perf_map_add_frames(struct profile *profile, const char *text, GArray *frames)
{
    g_auto(GStrv) inlined = split_inlined(profile, text);
    const char *const whole[] = {text, NULL};
    for (const char *const *part = inlined ? (const char *const *)inlined : whole; *part; part++) {
        struct frame frame = frame_of(profile, *part);
        frame.flags = part[1] ? FRAME_INLINED : 0;
        frame_id id = profile_add_frame(profile, &frame);
        g_array_append_val(frames, id);
    }
}
