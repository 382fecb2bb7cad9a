/* Asks the targets' runtimes for their readings (runtime/reading.h) at a steady pace, and adds them to the
 * profile under their processes. Each function does nothing if no chosen event has readings. */
#pragma once

#include "capture/assemble/profile_builder.h"
#include "capture/tables/placer.h"

struct readings;

/* The arguments must outlive the result. */
struct readings *readings_create(const struct capture_options *options, uint64_t events,
                                 const struct programs *programs, const struct code_view *code,
                                 const struct placer *placer);
void readings_destroy(struct readings *readings);

/* What a runtime has counted before this is left out. */
void readings_start(struct readings *readings, struct profile_builder *builder);
/* When the next look is due, on the monotonic clock; INT64_MAX for never. */
int64_t readings_due_ns(const struct readings *readings);
/* A watched process has mapped this file. */
void readings_note_mapping(struct readings *readings, const char *path);
void readings_forget_process(struct readings *readings, const struct process *process);

/* A look has two steps. The records that the kernel has sent by the end of the first must be worked through
 * before the second. */
void readings_prepare(struct readings *readings, bool ends_window);
void readings_look(struct readings *readings, struct profile_builder *builder, bool ends_window,
                   bool is_last);

/* Takes a RECORD_RUNTIME_NOTE. */
void readings_add_note(struct readings *readings, struct profile_builder *builder,
                       const struct record *record);
