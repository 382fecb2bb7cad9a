/* Loads tables before recording begins. Without them a target's first samples are still whole, but each costs
 * a copy of its stack. Both stop early rather than keep the user waiting. */
#pragma once

#include "capture/tables/placer.h"

/* A program, its dynamic linker, and the libraries that it needs. They get their probes too, so that
 * those count from the first instruction. */
void warm_up_program(const struct code_view *code, struct placer *placer, struct process *process,
                     const char *path);
void warm_up_processes(struct code_tables *tables, struct process_table *processes, const pid_t *pids,
                       size_t count);

/* Notes the mappings of the processes that run now in a cgroup and below it, or with NULL on the whole
 * machine. One that exits before its first sample is named could not be read by then. It loads the tables of
 * a cgroup's processes, and hearth's own if it is among them. */
void warm_up_running(struct code_tables *tables, struct process_table *processes, const char *cgroup_path);

/* The path of a library such as "libc.so.6" in the usual directories, or NULL. */
char *find_system_library(const char *name);
