#include "import/java_text/java_frame.h"

#include "import/format.h"
#include "profile/model/java_name.h"

struct frame java_method_frame(struct profile *profile, struct substring class, struct substring method,
                               struct substring descriptor)
{
    const char *dot = class.length ? NULL : substring_last(method, '.');
    if (dot) {
        class = substring_between(method.text, dot);
        method = substring_between(dot + 1, substring_end(method));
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
static bool starts_with_package(struct substring name)
{
    struct substring first = substring_take_field(&name, '.');
    return first.length && g_ascii_islower(first.text[0]) && !substring_first(first, '$') &&
           substring_first(name, '.');
}

/* Drops "LOADER/MODULE@VERSION/" from before a dotted class name. A javacore's slashes part packages instead,
 * and there the only dot is the method's. */
static struct substring without_module(struct substring name)
{
    struct substring class = name;
    for (struct substring rest = name; substring_take_through(&rest, "/");) {
        if (rest.length && !g_ascii_isdigit(rest.text[0]))
            class = rest;
    }
    struct substring prefix = substring_between(name.text, class.text);
    bool has_module =
        substring_first(prefix, '.') || substring_first(prefix, '@') || substring_ends(prefix, "//");
    return has_module || starts_with_package(class) ? class : name;
}

/* Finds the file in what follows the parenthesis, and returns where a line number would begin. */
static struct substring take_place(struct substring place, struct substring *file)
{
    *file = substring_of("");
    /* The serviceability agent prints NAME(PARAMETERS) @bci=N, line=N. */
    if (substring_take_through(&place, " @bci="))
        return substring_take_through(&place, "line=") ? place : substring_of("");
    place = substring_take_field(&place, ')');
    place = substring_take_field(&place, '('); /* a javacore's "(Compiled Code)" */
    const char *slash = substring_last(place, '/');
    if (slash)
        place = substring_between(slash + 1, substring_end(place));
    struct substring name = substring_take_field(&place, ':');
    if (substring_first(name, '.') && !substring_first(name, ' '))
        *file = name;
    return place;
}

bool java_frame_parse(struct profile *profile, struct substring text, frame_id *id)
{
    text = substring_trim(text);
    struct substring place = text, name = substring_trim_end(substring_take_field(&place, '('));
    if (!substring_first(name, '.') || !substring_first(place, ')') || name.text[0] == '-')
        return false;
    struct frame frame = java_method_frame(profile, substring_of(""), without_module(name), substring_of(""));

    struct substring file, number = take_place(place, &file);
    int64_t line;
    frame.file = intern_substring(profile, file);
    if (substring_take_number(&number, &line) && line <= UINT32_MAX)
        frame.line = (uint32_t)line;
    *id = profile_add_frame(profile, &frame);
    return true;
}
