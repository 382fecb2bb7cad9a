#include "export/figures.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

/* By hand, because printf would be most of the cost of a large graph. */
static void append_number(GString *out, int64_t value, unsigned decimals, bool grouped)
{
    char buffer[64], *end = buffer + sizeof(buffer), *at = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    for (unsigned i = 0; i < MIN(decimals, 20); i++, rest /= 10) {
        if (at < end || rest % 10)
            *--at = (char)('0' + rest % 10);
    }
    if (at < end)
        *--at = '.';
    for (unsigned digits = 0; rest || digits == 0; digits++, rest /= 10) {
        if (grouped && digits && digits % 3 == 0)
            *--at = ',';
        *--at = (char)('0' + rest % 10);
    }
    if (value < 0)
        *--at = '-';
    g_string_append_len(out, at, end - at);
}

void figure_append_decimal(GString *out, int64_t value, unsigned decimals)
{
    append_number(out, value, decimals, false);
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

void figure_make_singular(GString *text)
{
    if (g_str_has_suffix(text->str, "ches") || g_str_has_suffix(text->str, "sses"))
        g_string_truncate(text, text->len - 2);
    else if (g_str_has_suffix(text->str, "s"))
        g_string_truncate(text, text->len - 1);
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
    if (!count_name && value == 1 && view->count_decimals == 0)
        figure_make_singular(out);
}

void figure_append_change(GString *out, const struct view *view, int64_t before, int64_t after)
{
    if (after > before)
        g_string_append_c(out, '+');
    figure_append(out, view, add_saturating(after, multiply_saturating(before, -1)));
}

void figure_append_totals(GString *out, const struct view *view, const char *count_name)
{
    if (view->kind == VIEW_DIFFERENCE) {
        figure_append_with_unit(out, view, view->other_total, count_name);
        g_string_append(out, view->normalized ? " before (scaled), " : " before, ");
    }
    figure_append_with_unit(out, view, view->total, count_name);
    if (view->kind == VIEW_DIFFERENCE)
        g_string_append(out, " after");
    if (view->is_sampled)
        g_string_append(out, " (sampled)");
}

void figure_append_percent(GString *out, int64_t part, int64_t whole)
{
    /* The product is exact, and a half goes to the even digit, so this rounds as the tables' printf does. */
    int64_t hundredths = llrintl(CLAMP(figure_percent(part, whole), 0, 1e9) * 100.0L);
    append_number(out, hundredths / 100, 0, false);
    char rest[] = {'.', (char)('0' + hundredths / 10 % 10), (char)('0' + hundredths % 10), '%'};
    g_string_append_len(out, rest, sizeof(rest));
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
