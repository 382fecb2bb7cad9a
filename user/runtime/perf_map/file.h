/* Finds a process's perf map and decides whether to trust it. It lies in a directory where anyone may have
 * put anything, and it outlives the process whose PID it bears. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

struct perf_map_file {
    pid_t pid;
    pid_t namespace_pid;
    int directory_fd; /* the process's /tmp */
    int64_t start_boot_ns;
    int64_t start_unix_ns;
    uid_t first_uid;
    uid_t uid;
    bool has_had_notice;
    bool is_cleared;
};

void perf_map_file_init(struct perf_map_file *file, pid_t pid);
/* From then on there is no map. */
void perf_map_file_clear(struct perf_map_file *file);

/* A descriptor for base/guarded_io.h, or -1 when there is no map or it is refused. */
int perf_map_file_open(struct perf_map_file *file, struct stat *status);

/* What is there under its name, trusted or not. */
bool perf_map_file_glimpse(const struct perf_map_file *file, struct stat *status);

/* Whether it was last written before the process started. */
bool perf_map_file_is_stale(const struct perf_map_file *file, const struct stat *status);

/* Gives the one notice. */
void perf_map_file_refuse(struct perf_map_file *file, const char *reason);
