/* Reads another process's memory without stopping it, signalling it or writing to it. What comes back is
 * untrusted and may change between two reads. A failed read is ordinary (the page is unmapped, the process
 * has gone or does not answer), so these return a plain false and leave the cause in errno. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "base/error.h"

struct process_memory;

/* Binds to the program that `pid` runs now: once that exits or execs every read fails, even if the PID is
 * reused. */
struct process_memory *process_memory_open(pid_t pid, GError **error);
/* The same through one of its threads, which works also when the first has exited. */
struct process_memory *process_memory_open_thread(pid_t pid, pid_t tid, GError **error);
/* The same memory, for many small reads at one moment. Each read costs a trip to a deputy, so this keeps the
 * pages that it has read, and does not show what changes in them. `memory` must outlive it. */
struct process_memory *process_memory_view(const struct process_memory *memory);
void process_memory_destroy(struct process_memory *memory);
DEFINE_AUTO(process_memory, process_memory_destroy)

/* All `size` bytes, or false. */
bool process_memory_read(const struct process_memory *memory, uint64_t address, void *buffer, size_t size);

/* As many of `size` bytes as lie before the first unreadable page. */
size_t process_memory_read_some(const struct process_memory *memory, uint64_t address, void *buffer,
                                size_t size);

/* A string that ends within `size` bytes, its NUL included. */
bool process_memory_read_string(const struct process_memory *memory, uint64_t address, char *buffer,
                                size_t size);
