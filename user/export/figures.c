#include "export/figures.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

static void append_number(GString *out, int64_t value, unsigned decimals, bool grouped)
{
    uint64_t scale = 1, magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    for (unsigned i = 0; i < decimals; i++)
        scale *= 10;
    g_string_append_printf(out, "%s%" PRIu64, value < 0 ? "-" : "", magnitude / scale);
    for (uint64_t rest = magnitude / scale, at = out->len - 3; grouped && rest >= 1000; rest /= 1000, at -= 3)
        g_string_insert_c(out, (gssize)at, ',');
    if (magnitude % scale == 0)
        return;
    g_string_append_printf(out, ".%0*" PRIu64, (int)decimals, magnitude % scale);
    while (out->str[out->len - 1] == '0')
        g_string_truncate(out, out->len - 1);
}

static int64_t plain_value(const struct view *view, int64_t value)
{
    if (view->measure != MEASURE_TIME)
        return value;
    return add_saturating(value, value < 0 ? -NS_PER_US / 2 : NS_PER_US / 2) / NS_PER_US;
}

void figure_append_plain(GString *out, const struct view *view, int64_t value)
{
    append_number(out, plain_value(view, value), view->count_decimals, false);
}

const char *figure_plain_unit(const struct view *view)
{
    return view->measure == MEASURE_TIME    ? "microseconds"
           : view->measure == MEASURE_BYTES ? "bytes"
                                            : view->count_unit;
}

void figure_append(GString *out, const struct view *view, int64_t value)
{
    if (view->measure == MEASURE_COUNT || value == 0) {
        append_number(out, value, view->count_decimals, true);
        return;
    }
    g_autofree char *text = view->measure == MEASURE_TIME ? format_duration(value) : format_size(value);
    g_string_append(out, text);
}

void figure_append_with_unit(GString *out, const struct view *view, int64_t value, const char *count_name)
{
    if (!count_name && view->measure != MEASURE_COUNT) {
        figure_append(out, view, value);
        return;
    }
    append_number(out, plain_value(view, value), view->count_decimals, true);
    g_string_append_c(out, ' ');
    text_append_printable(out, count_name ? count_name : view->count_unit, -1);
}

void figure_append_change(GString *out, const struct view *view, int64_t before, int64_t after)
{
    if (after > before)
        g_string_append_c(out, '+');
    figure_append(out, view, add_saturating(after, multiply_saturating(before, -1)));
}

double figure_percent(int64_t part, int64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

bool figure_cpi(const struct view *view, int64_t cycles, int64_t instructions, double *cpi)
{
    if (cycles / view->value_period < CPI_MIN_SAMPLES || instructions / view->other_period < CPI_MIN_SAMPLES)
        return false;
    *cpi = (double)cycles / (double)instructions;
    return true;
}
