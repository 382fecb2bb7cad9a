/* A view's values as text. Each function that takes a GString appends to it. */
#pragma once

#include "profile/views/view.h"

/* `value` divided by ten to the power of `decimals`, without needless zeros. */
void figure_append_decimal(GString *out, int64_t value, unsigned decimals);

/* As in folded text: a bare number, and time in microseconds. */
void figure_append_plain(GString *out, const struct view *view, int64_t value);
/* The unit of that number. */
const char *figure_plain_unit(const struct view *view);

/* For people: "12,345", "1.25 s" or "48.0 MiB". */
void figure_append(GString *out, const struct view *view, int64_t value);
/* The same with a count's unit. A `count_name` replaces any unit, and follows the plain number. */
void figure_append_with_unit(GString *out, const struct view *view, int64_t value, const char *count_name);
/* Turns a count's unit at the end of the text from "switches" into "switch". */
void figure_make_singular(GString *text);
/* With its sign. */
void figure_append_change(GString *out, const struct view *view, int64_t before, int64_t after);

/* "120 samples", or "100 samples before, 120 samples after". */
void figure_append_totals(GString *out, const struct view *view, const char *count_name);

/* "12.30%" */
void figure_append_percent(GString *out, int64_t part, int64_t whole);
double figure_percent(int64_t part, int64_t whole);

/* A frame's cycles per instruction; false when either counter has too few samples there to tell. */
#define CPI_MIN_SAMPLES 10
bool figure_cpi(const struct view *view, int64_t cycles, int64_t instructions, double *cpi);
