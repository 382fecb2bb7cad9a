/* Supplies what a walk in the kernel stopped for want of, so that the next one need not send its stack. */
#pragma once

#include "capture/tables/code_view.h"

/* A file's table, or whether some memory is a copy of a file's code. */
void missing_code_supply(const struct code_view *code, struct process *process, const struct raw_stack *raw,
                         int64_t time_ns);

/* Whether a walk in user space would now meet the file that the kernel met. It may not: the file can have
 * been written over since, or the process can have become another program before /proc was read. */
bool missing_code_is_at_hand(const struct code_view *code, struct process *process,
                             const struct raw_stack *raw, int64_t time_ns);
