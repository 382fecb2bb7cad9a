/* The name of the service that a process is, kept with the process. */
#pragma once

#include "process/process_table.h"

/* `name` is the kernel's for the process, and serves if its arguments cannot be read. */
const char *process_service(struct process *process, const char *name);
/* Reads the arguments again if an exec had not yet laid them out. */
void process_service_retry(struct process *process);
void process_service_forget(struct process *process);
