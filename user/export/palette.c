#include "export/palette.h"

#include <math.h>
#include <string.h>

#define WHITE 0xffffff
#define COLOR_RED 0xf0584a
#define COLOR_MIDDLE 0xefe4dc
#define COLOR_BLUE 0x5b93f0

#define LANGUAGE_RANGE(NAME, legend, type, from, to) [STYLE_##NAME] = {from, to},

/* All are light enough for black text. */
static const struct color_range style_ranges[FRAME_STYLES] = {[STYLE_NATIVE] = {0xee7d72, 0xf7a396},
                                                              [STYLE_CPP] = {0xd9c952, 0xebdf7e},
                                                              [STYLE_KERNEL] = {0xf09a3e, 0xf8b866},
                                                              [STYLE_JAVA] = {0x5cc46a, 0x86dc84},
                                                              [STYLE_INLINED] = {0x5cc8c8, 0x8adfda},
                                                              [STYLE_INTERPRETED] = {0xb5e3a1, 0xcdeeba},
                                                              [STYLE_JIT] = {0xb79ce6, 0xcfb9f2},
                                                              [STYLE_MARKER] = {0xb9b9c0, 0xb9b9c0},
                                                              [STYLE_ROOT] = {0xc9cfda, 0xc9cfda},
                                                              [STYLE_SCRIPT] = {0xe3b5ea, 0xefcff3},
                                                              LANGUAGES(LANGUAGE_RANGE)};

static const struct palette palettes[] = {
    {"java", .by_style = true},
    {"js", .by_style = true},
    {"perl", .by_style = true},
    {"hot", .code = {0xee6a45, 0xfad24e}},
    {"io", .code = {0x7d92ea, 0xb9ccf8}, .shaded = true},
    {"mem", .code = {0x4fc46f, 0xa6e69a}, .shaded = true},
    {"wakeup", .code = {0x55c2cc, 0xa2e6e2}, .shaded = true},
    {"chain", .code = {0x7d92ea, 0xb9ccf8}, .shaded = true},
    {"red", .code = {0xee7d72, 0xf7a396}},
    {"green", .code = {0x5cc46a, 0x86dc84}},
    {"blue", .code = {0x7fa3ee, 0xa9c4f7}},
    {"aqua", .code = {0x5cc8c8, 0x8adfda}},
    {"yellow", .code = {0xd9c952, 0xebdf7e}},
    {"purple", .code = {0xb79ce6, 0xcfb9f2}},
    {"orange", .code = {0xf09a3e, 0xf8b866}},
};

const struct palette *palette_at(size_t index)
{
    return index < G_N_ELEMENTS(palettes) ? &palettes[index] : NULL;
}

const struct palette *palette_find(const char *name, GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(palettes); i++) {
        if (strcmp(name, palettes[i].name) == 0)
            return &palettes[i];
        g_string_append_printf(names, "%s%s", i ? ", " : "", palettes[i].name);
    }
    error_set(error, HEARTH_ERROR_USAGE, "'%s' is not a palette; choose one of %s", name, names->str);
    return NULL;
}

const struct palette *palette_of_event(const char *event)
{
    const struct event_kind *kind = event_kind_find(event);
    return kind ? palette_find(kind->palette, NULL) : &palettes[0];
}

static uint32_t mix(uint32_t from, uint32_t to, double share)
{
    uint32_t color = 0;
    for (int shift = 0; shift <= 16; shift += 8)
        color |= (uint32_t)lround((from >> shift & 0xff) * (1 - share) + (to >> shift & 0xff) * share)
                 << shift;
    return color;
}

struct color_range palette_range(const struct palette *palette, enum frame_style style)
{
    if (palette->by_style || style == STYLE_MARKER || style == STYLE_ROOT)
        return style_ranges[style];
    uint32_t from = palette->code.from, to = palette->code.to;
    /* A paler shade still shows where the kernel begins. */
    if (style == STYLE_KERNEL)
        return (struct color_range){mix(palette->shaded ? to : from, WHITE, 0.45), mix(to, WHITE, 0.6)};
    if (!palette->shaded)
        return palette->code;
    if (style == STYLE_NATIVE || style == STYLE_CPP)
        return (struct color_range){mix(from, to, 0.7), to};
    return (struct color_range){from, mix(from, to, 0.3)};
}

uint32_t palette_color(const struct palette *palette, enum frame_style style, const char *name)
{
    uint32_t hash = 2166136261U; /* FNV-1a, over the ASCII characters, on which C and JavaScript agree */
    for (; *name; name++) {
        if ((unsigned char)*name < 0x80)
            hash = (hash ^ (unsigned char)*name) * 16777619U;
    }
    struct color_range range = palette_range(palette, style);
    return mix(range.from, range.to, (hash % 101) / 100.0);
}

uint32_t palette_diverging(double position)
{
    return mix(COLOR_MIDDLE, position < 0 ? COLOR_BLUE : COLOR_RED, MIN(fabs(position), 1));
}

uint32_t palette_cpi(double cpi)
{
    return palette_diverging(-log2(cpi) / 2);
}

uint32_t palette_change(int64_t before, int64_t after)
{
    double larger = (double)MAX(before, after);
    return palette_diverging(larger > 0 ? ((double)after - (double)before) / larger : 0);
}
