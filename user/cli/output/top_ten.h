/* The table that ends a recording. */
#pragma once

#include "export/export.h"

/* As output_print_top_ten. */
bool output_top_ten_print(const struct export_options *options, const struct profile *profile,
                          const char *event, FILE *out, GError **error);
