/* The file that holds a process's Go program, for those who read its runtime from outside. */
#pragma once

#include "capture/tables/code_view.h"

/* The first such mapping, or NULL. */
const struct mapping *go_files_find(const struct code_view *code, struct process *process);
/* NULL if it cannot be read just now. `number` is the file's in a stack's words. */
struct object_file *go_files_open(const struct code_view *code, struct process *process,
                                  const struct mapping *mapping, uint32_t *number);
