/* The colours of flame graphs. Each depends only on the frame, so a graph looks the same every time. The
 * viewer is given these tables, and mixes its colours in the same way (viewer/colors.js). */
#pragma once

#include "profile/views/view.h"

/* 0xRRGGBB. A frame's name picks a point between the two. */
struct color_range {
    uint32_t from, to;
};

struct palette {
    const char *name;
    struct color_range code; /* for all code, unless `by_style` */
    bool by_style;
    bool shaded; /* generated code takes the start of `code`, and native code its end */
};

/* An unknown name is a usage error that lists the palettes. */
const struct palette *palette_find(const char *name, GError **error);
const struct palette *palette_at(size_t index); /* NULL after the last */
const struct palette *palette_of_event(const char *event);

struct color_range palette_range(const struct palette *palette, enum frame_style style);
uint32_t palette_color(const struct palette *palette, enum frame_style style, const char *name);

#define COLOR_NEUTRAL 0xc4c4c8
/* Under the palette `chain`, of the frame that stands for a lock. */
#define COLOR_LOCK 0xf5b93b
/* From -1 (blue) through 0 (near white) to 1 (red). */
uint32_t palette_diverging(double position);
/* Red at a CPI of 1/4 and below, blue at 4 and above. */
uint32_t palette_cpi(double cpi);
/* Full red for what is new and full blue for what vanished. */
uint32_t palette_change(int64_t before, int64_t after);
