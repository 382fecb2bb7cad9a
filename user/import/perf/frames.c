#include "import/perf/frames.h"

#include "import/format.h"
#include "runtime/perf_map/names.h"

/* Takes a C++ parameter list, and a `const` after it, off the name. */
static struct substring take_parameters(struct substring *name)
{
    struct substring rest = *name;
    substring_take_suffix(&rest, " const");
    size_t depth = 0;
    for (size_t i = substring_ends(rest, ")") ? rest.length : 0; i > 1; i--) {
        depth += rest.text[i - 1] == ')';
        if (rest.text[i - 1] != '(' || --depth)
            continue;
        rest.length = i - 1;
        if (substring_ends(rest, "operator") || substring_ends(rest, " "))
            break;
        struct substring parameters = substring_between(substring_end(rest), substring_end(*name));
        *name = rest;
        return parameters;
    }
    return (struct substring){0};
}

static bool lacks_module(const struct perf_frame *text)
{
    return !text->module.length || substring_is(text->module, NAME_UNKNOWN) ||
           substring_is(text->module, "inlined");
}

bool perf_frames_need_address(const struct perf_frame *text)
{
    return !text->symbol.length || substring_is(text->symbol, NAME_UNKNOWN) || lacks_module(text);
}

static bool is_kernel(const struct perf_frame *text)
{
    struct substring module = text->module;
    if (lacks_module(text))
        return text->address.length == 16 && substring_starts(text->address, "ffff") &&
               !substring_starts(text->address, "ffffffffff600");
    static const char *const user_regions[] = {"[vdso",  "[vsyscall", "[vectors", "[anon",    "[heap",
                                               "[stack", "[JIT",      "[uprobes", "[sigpage", NULL};
    if (substring_starts_any(module, user_regions))
        return false;
    return substring_starts(module, "[") || substring_find(module, "vmlinux") ||
           substring_ends(module, ".ko") || substring_find(module, ".ko.") ||
           substring_starts(module, "bpf_prog_");
}

void perf_frames_make(struct profile *profile, const struct perf_frame *text, GArray *frames)
{
    struct substring symbol = text->symbol, digits = text->address;
    bool inlined = substring_is(text->module, "inlined");
    struct substring module =
        inlined || substring_is(text->module, NAME_UNKNOWN) ? (struct substring){0} : text->module;
    bool generated = substring_find(module, "/perf-") && substring_ends(module, ".map");
    struct frame frame = {.module = intern_substring(profile, module), .flags = inlined ? FRAME_INLINED : 0};
    if (!symbol.length || substring_is(symbol, NAME_UNKNOWN)) {
        frame.name = intern_stand_in(profile, module);
        frame.flags |= FRAME_UNNAMED;
        frame.kind = generated ? FRAME_JIT : FRAME_NATIVE;
        substring_take_hex(&digits, &frame.address);
    } else if (generated || substring_find(module, "/jitted-")) {
        g_autofree char *name = g_strndup(symbol.text, symbol.length);
        perf_map_add_frames(profile, name, frames);
        return;
    } else {
        frame.signature = intern_substring(profile, take_parameters(&symbol));
        frame.name = intern_substring(profile, symbol);
        frame.kind = substring_find(symbol, "::") ? FRAME_CPP : FRAME_NATIVE;
    }
    if (is_kernel(text))
        frame.kind = FRAME_KERNEL;
    frame_id id = profile_add_frame(profile, &frame);
    g_array_append_val(frames, id);
}
