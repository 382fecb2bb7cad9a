#include "import/java_text/java_frame.h"

#include "import/format.h"
#include "profile/model/java_name.h"

struct frame java_method_frame(struct profile *profile, struct span class, struct span method,
                               struct span descriptor)
{
    const char *dot = class.length ? NULL : span_last(method, '.');
    if (dot) {
        class = span_between(method.text, dot);
        method = span_between(dot + 1, span_end(method));
    }
    g_autofree char *class_text = g_strndup(class.text, class.length);
    g_autofree char *method_text = g_strndup(method.text, method.length);
    g_autofree char *descriptor_text = g_strndup(descriptor.text, descriptor.length);
    g_autofree char *name = class.length ? java_method_name(class_text, method_text) : g_strdup(method_text);
    g_autofree char *parameters = descriptor.length ? java_parameters(descriptor_text) : NULL;
    return (struct frame){
        .name = profile_intern(profile, name),
        .signature = profile_intern(profile, parameters),
        .kind = FRAME_COMPILED,
        .runtime = RUNTIME_JVM,
    };
}

/* As "com.foo.Main.work", but not as a javacore's "Main$$Lambda.0x00.run". */
static bool starts_with_package(struct span name)
{
    struct span first = span_take_field(&name, '.');
    return first.length && g_ascii_islower(first.text[0]) && !span_first(first, '$') && span_first(name, '.');
}

/* Drops "LOADER/MODULE@VERSION/" from before a dotted class name. A javacore's slashes part packages instead,
 * and there the only dot is the method's. */
static struct span without_module(struct span name)
{
    struct span class = name;
    for (struct span rest = name; span_take_through(&rest, "/");) {
        if (rest.length && !g_ascii_isdigit(rest.text[0]))
            class = rest;
    }
    struct span prefix = span_between(name.text, class.text);
    bool has_module = span_first(prefix, '.') || span_first(prefix, '@') || span_ends(prefix, "//");
    return has_module || starts_with_package(class) ? class : name;
}

/* Finds the file in what follows the parenthesis, and returns where a line number would begin. */
static struct span take_place(struct span place, struct span *file)
{
    *file = span_of("");
    /* The serviceability agent prints NAME(PARAMETERS) @bci=N, line=N. */
    if (span_take_through(&place, " @bci="))
        return span_take_through(&place, "line=") ? place : span_of("");
    place = span_take_field(&place, ')');
    place = span_take_field(&place, '('); /* a javacore's "(Compiled Code)" */
    const char *slash = span_last(place, '/');
    if (slash)
        place = span_between(slash + 1, span_end(place));
    struct span name = span_take_field(&place, ':');
    if (span_first(name, '.') && !span_first(name, ' '))
        *file = name;
    return place;
}

bool java_frame_parse(struct profile *profile, struct span text, frame_id *id)
{
    text = span_trim(text);
    struct span place = text, name = span_trim_end(span_take_field(&place, '('));
    if (!span_first(name, '.') || !span_first(place, ')') || name.text[0] == '-')
        return false;
    struct frame frame = java_method_frame(profile, span_of(""), without_module(name), span_of(""));

    struct span file, number = take_place(place, &file);
    int64_t line;
    frame.file = intern_span(profile, file);
    if (span_take_number(&number, &line) && line <= UINT32_MAX)
        frame.line = (uint32_t)line;
    *id = profile_add_frame(profile, &frame);
    return true;
}
