/* Reads a goroutine's pprof labels from user space. */
#pragma once

#include "process/memory.h"
#include "runtime/task_labels.h"

/* Adds those at `address`, which is what the goroutine holds. `memory` should be a view that is no older. */
void go_labels_read(const struct process_memory *memory, uint64_t address, bool is_slice,
                    struct task_labels *labels);
