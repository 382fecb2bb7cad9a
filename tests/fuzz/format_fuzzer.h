/* Gives the input straight to one reader, and what that makes to the code that must take any profile. */
#pragma once

#include "export/methods.h"
#include "fuzz.h"
#include "import/format.h"
#include "profile/analysis/explain.h"
#include "profile/model/merge.h"

static inline int fuzz_format(const struct import_format *format, const uint8_t *data, size_t size)
{
    AUTO(source) source = source_over("input", data, size);
    AUTO(profile) profile = profile_create();
    g_autoptr(GError) error = NULL;
    struct import_options options = {.by_time = size % 2};
    bool succeeded = format->read ? format->read(source, &options, profile, &error)
                                  : format->read_together(&source, 1, profile, &error);
    g_assert(succeeded == !error);
    if (succeeded) {
        AUTO(profile) merged = profile_create();
        g_assert(profile_merge(merged, profile, NULL) && profile_merge(merged, profile, NULL));
        export_top_methods(merged, &(struct export_options){.json = size % 4 < 2}, stdout, NULL);
        explanation_destroy(explain(merged, "hearth report input"));
    }
    return 0;
}
