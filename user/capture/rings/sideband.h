/* The kernel's reports of forks, execs, executable mappings and exits, from a perf buffer on each CPU. */
#pragma once

#include "process/address_space.h"

enum change_kind {
    CHANGE_FORK,
    CHANGE_EXEC,
    CHANGE_MAP,
    CHANGE_EXIT,
    CHANGE_LOST, /* a buffer overflowed */
};

struct change {
    enum change_kind kind;
    pid_t pid;
    pid_t parent_pid;
    struct mapping_report report; /* its time is set for every kind, and its path is `text` */
    char text[];                  /* a mapping's path, or the new program's name */
};

struct sideband;

/* An eager one wakes its reader for every report, and otherwise at a quarter full. NULL with errno on
 * failure. */
struct sideband *sideband_open(unsigned cpu, size_t buffer_bytes, bool eager);
void sideband_destroy(struct sideband *sideband);
int sideband_fd(const struct sideband *sideband);

/* Appends a struct change, for g_free, for each new report. */
void sideband_read(struct sideband *sideband, GPtrArray *changes);

/* False if its CPU has been offline, after which a perf event stays dead. */
bool sideband_is_alive(const struct sideband *sideband);
