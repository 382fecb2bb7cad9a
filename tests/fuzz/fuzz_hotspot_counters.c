/* A JVM's performance counters, which the JVM's user can write. Their second half is a later look at them. */
#include <glib.h>

#include "fuzz.h"
#include "runtime/hotspot/memory/counted_pauses.h"
#include "runtime/hotspot/memory/heap_floor.h"
#include "runtime/hotspot/memory/probed_pauses.h"

static void check(const struct reading *reading, void *data G_GNUC_UNUSED)
{
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
        g_assert(reading->values[measure] >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(profile) profile = profile_create();
    struct reading_request request = {.profile = profile, .take = check};
    struct counter_offsets offsets;
    struct counted_pauses counted = {0};
    struct probed_pauses probed = {0};
    struct heap_floor floor = {0};
    counters_size(reader_over(data, size));
    if (!counters_locate(reader_over(data, size / 2), &offsets))
        return 0;
    for (size_t look = 0; look < 3; look++) {
        struct counters now;
        if (!counters_read(reader_over(data + look % 2 * (size / 2), size / 2), &offsets, size % 2 ? 8 : 17,
                           &now))
            continue;
        request.is_last = look == 2;
        counted_pauses_read(&counted, &now, &request);
        probed_pauses_check(&probed, &now, &request);
        heap_floor_note(&floor, &now);
        heap_floor_read(&floor, &request);
    }
    return 0;
}
