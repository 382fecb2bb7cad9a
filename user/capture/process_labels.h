/* The labels that capture's user adds to each process, kept with the process. */
#pragma once

#include "capture/capture.h"
#include "process/process_table.h"

/* Key, value, ..., NULL; or NULL. */
char *const *process_labels(const struct capture_options *options, const struct process_table *table,
                            struct process *process, const char *name);
/* Asks again if they were made before an exec had laid out the arguments. */
void process_labels_retry(const struct capture_options *options, const struct process_table *table,
                          struct process *process);
void process_labels_forget(struct process *process);
