/* A thread that does nothing but empty the kernel's rings and buffers into memory, so that they cannot
 * overflow while tables and names are being made elsewhere. */
#pragma once

#include "capture/load/limits.h"
#include "capture/rings/sideband.h"

/* The changes include all that happened before any of the records. */
struct batch {
    GPtrArray *changes; /* struct change, in order of time */
    GPtrArray *records; /* struct record */
    bool cpus_changed;
};

struct record {
    size_t size; /* of the body */
    struct record_header header;
    uint64_t body[];
};

void batch_clear(struct batch *batch);

struct inbox;

struct inbox *inbox_create(int records_fd, int raw_stacks_fd, const struct limits *limits, GError **error);
void inbox_destroy(struct inbox *inbox);

/* The buffer must live until it is removed, which reads what is left in it. */
void inbox_add_sideband(struct inbox *inbox, struct sideband *sideband);
void inbox_remove_sideband(struct inbox *inbox, struct sideband *sideband);

/* Waits until there is something to take, or until the monotonic deadline; false once the inbox is closed. */
bool inbox_wait(struct inbox *inbox, int64_t deadline_ns);
/* Ends that wait once, with or without anything to take. */
void inbox_nudge(struct inbox *inbox);
void inbox_close(struct inbox *inbox);

/* All that has been read; with `flush`, all that the kernel has finished writing. */
struct batch inbox_take(struct inbox *inbox, bool flush);
