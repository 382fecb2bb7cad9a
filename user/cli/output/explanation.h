/* Findings on a terminal. */
#pragma once

#include <stdio.h>

#include "export/export.h"
#include "profile/analysis/explain.h"

/* Wrapped if `out` is a terminal. */
void explanation_print(const struct explanation *explanation, FILE *out);

/* The first findings, if there are any, for the summary of a recording. Without the path of a `recording`
 * they have no commands. */
void explanation_print_first(const struct profile *profile, const struct export_options *options,
                             const char *recording, FILE *out);

/* "hearth report FILE...", for explain's `source`. `files` ends with NULL. For g_string_free. */
GString *report_command_of(const char *const *files);
