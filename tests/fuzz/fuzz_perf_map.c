/* The lines of a perf map, and the dialects of their names. */
#include "fuzz.h"

#include <stdlib.h>

#include "runtime/perf_map/lines.h"
#include "runtime/perf_map/names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(profile) profile = profile_create();
    const char *text = (const char *)data;
    struct perf_map_line line;
    while (size > 0 && perf_map_next_line(&text, (const char *)data + size, &line)) {
        g_autofree char *name = g_strndup(line.name, line.name_length);
        g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
        perf_map_add_frames(profile, name, frames);
        if (line.start >= line.end || frames->len == 0)
            abort();
    }
    return 0;
}
