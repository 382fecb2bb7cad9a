/* What a page or a graph says of the samples that were dropped before it was made. */
#pragma once

#include "export/export.h"

/* The filters as the command line spells them, such as "--where pid=42 --to 5s"; NULL if there are none. */
char *scope_describe_filters(const struct export_options *options);
