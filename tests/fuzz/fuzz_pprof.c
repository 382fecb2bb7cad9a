#include "export/export.h"
#include "format_fuzzer.h"
#include "profile/model/timeline_stretch.h"

/* What is done with a timeline, beyond the merging that every format's profile gets. */
static void use_timeline(const uint8_t *data, size_t size)
{
    AUTO(source) source = source_over("input", data, size);
    AUTO(profile) profile = profile_create();
    if (!pprof_format.read(source, &(struct import_options){0}, profile, NULL) || !profile_timeline(profile))
        return;
    timeline_bound(profile_edit_timeline(profile), size % 64, size % 8);
    profile_destroy(timeline_stretch(profile, profile_time_range(profile), NULL, 0));
    struct export_options options = {.filter.from_ns = (int64_t)(size % 3) * 1000000};
    const char *const formats[] = {"trace", "pprof"};
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        g_assert(export_write(export_format_find(formats[i], NULL),
                              &(struct export_request){profile, .options = &options}, stdout, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    use_timeline(data, size);
    return fuzz_format(&pprof_format, data, size);
}
