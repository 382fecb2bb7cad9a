/* A profile as rows of hearth's ClickHouse tables. Frames and stacks are named by a hash of their content, so
 * every host gives the same one the same ID. The hashes are part of the stored format. */
#pragma once

#include "profile/model/profile.h"

#define FRAME_COLUMNS "id, name, signature, file, module, build_id, address, line, kind, flags"
#define STACK_COLUMNS "id, frame_ids, folded"
#define WINDOW_COLUMNS                                                                                       \
    "event, time, service, host, series, digest, start_ns, duration_ns, process, label_keys, label_values, " \
    "stack_ids, counts, times_ns, bytes, total_count, total_time_ns, total_bytes, measures, "                \
    "default_measure, count_unit, count_decimals, period, weighted, lost"

struct fleet_ids {
    const struct profile *profile;
    uint64_t *frames; /* by frame_id */
    uint64_t *stacks; /* by stack_id */
};

struct fleet_ids *fleet_ids_create(const struct profile *profile);
void fleet_ids_destroy(struct fleet_ids *ids);
DEFINE_AUTO(fleet_ids, fleet_ids_destroy)

/* The `time` column: the window's middle, in Unix seconds. */
int64_t window_time_s(struct window window);

void rows_put_frame(GString *rows, const struct fleet_ids *ids, frame_id id);
void rows_put_stack(GString *rows, const struct fleet_ids *ids, stack_id id);
/* A row for each window, event and label set. Sent twice, a row has the same key both times. */
void rows_put_windows(GString *rows, const struct fleet_ids *ids);
