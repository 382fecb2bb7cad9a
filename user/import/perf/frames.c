#include "import/perf/frames.h"

#include "import/format.h"
#include "runtime/perf_map/names.h"

/* Takes a C++ parameter list, and a `const` after it, off the name. */
static struct span take_parameters(struct span *name)
{
    struct span rest = *name;
    span_take_suffix(&rest, " const");
    size_t depth = 0;
    for (size_t i = span_ends(rest, ")") ? rest.length : 0; i > 1; i--) {
        depth += rest.text[i - 1] == ')';
        if (rest.text[i - 1] != '(' || --depth)
            continue;
        rest.length = i - 1;
        if (span_ends(rest, "operator") || span_ends(rest, " "))
            break;
        struct span parameters = span_between(span_end(rest), span_end(*name));
        *name = rest;
        return parameters;
    }
    return (struct span){0};
}

static bool lacks_module(const struct perf_frame *text)
{
    return !text->module.length || span_is(text->module, NAME_UNKNOWN) || span_is(text->module, "inlined");
}

bool perf_frames_need_address(const struct perf_frame *text)
{
    return !text->symbol.length || span_is(text->symbol, NAME_UNKNOWN) || lacks_module(text);
}

static bool is_kernel(const struct perf_frame *text)
{
    struct span module = text->module;
    if (lacks_module(text))
        return text->address.length == 16 && span_starts(text->address, "ffff") &&
               !span_starts(text->address, "ffffffffff600");
    static const char *const user_regions[] = {"[vdso",  "[vsyscall", "[vectors", "[anon",    "[heap",
                                               "[stack", "[JIT",      "[uprobes", "[sigpage", NULL};
    if (span_starts_any(module, user_regions))
        return false;
    return span_starts(module, "[") || span_find(module, "vmlinux") || span_ends(module, ".ko") ||
           span_find(module, ".ko.") || span_starts(module, "bpf_prog_");
}

void perf_frames_make(struct profile *profile, const struct perf_frame *text, GArray *frames)
{
    struct span symbol = text->symbol, digits = text->address;
    bool inlined = span_is(text->module, "inlined");
    struct span module = inlined || span_is(text->module, NAME_UNKNOWN) ? (struct span){0} : text->module;
    bool generated = span_find(module, "/perf-") && span_ends(module, ".map");
    struct frame frame = {.module = intern_span(profile, module), .flags = inlined ? FRAME_INLINED : 0};
    if (!symbol.length || span_is(symbol, NAME_UNKNOWN)) {
        frame.name = intern_stand_in(profile, module);
        frame.flags |= FRAME_UNNAMED;
        frame.kind = generated ? FRAME_JIT : FRAME_NATIVE;
        span_take_hex(&digits, &frame.address);
    } else if (generated || span_find(module, "/jitted-")) {
        g_autofree char *name = g_strndup(symbol.text, symbol.length);
        perf_map_add_frames(profile, name, frames);
        return;
    } else {
        frame.signature = intern_span(profile, take_parameters(&symbol));
        frame.name = intern_span(profile, symbol);
        frame.kind = span_find(symbol, "::") ? FRAME_CPP : FRAME_NATIVE;
    }
    if (is_kernel(text))
        frame.kind = FRAME_KERNEL;
    frame_id id = profile_add_frame(profile, &frame);
    g_array_append_val(frames, id);
}
