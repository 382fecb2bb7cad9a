/* The table of a view's hottest frames, line by line. Each function appends one line, without its end. */
#pragma once

#include "profile/views/name_totals.h"

void top_table_append_summary(GString *line, const struct view *view, const char *count_name);
void top_table_append_heading(GString *line, const struct view *view, const char *name_heading);
void top_table_append_row(GString *line, const struct view *view, const struct name_totals *name_totals);
/* A row in JSON, without the braces. */
void top_table_append_members(GString *text, const struct view *view, const struct name_totals *name_totals);
