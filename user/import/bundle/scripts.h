/* The perf script texts of a classic archive. People run perf script again with other fields or filters and
 * pack every result, so only texts that hold different samples add up. */
#pragma once

#include "import/import.h"

struct bundle_scripts;

struct bundle_scripts *bundle_scripts_create(void);
void bundle_scripts_destroy(struct bundle_scripts *scripts);
DEFINE_AUTO(bundle_scripts, bundle_scripts_destroy)

/* A text without samples is passed over with a notice. */
bool bundle_scripts_add(struct bundle_scripts *scripts, struct source *member,
                        const struct import_options *options, GError **error);
bool bundle_scripts_is_empty(const struct bundle_scripts *scripts);

/* Of texts that share samples it takes the fullest, whatever their order, and a notice names the others. */
bool bundle_scripts_merge(struct bundle_scripts *scripts, struct profile *into, GError **error);
