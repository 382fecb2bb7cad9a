/* The name of the service that a process is, kept with the process. */
#pragma once

#include "process/process_table.h"

struct service {
    const char *declared; /* by the process's environment; may be NULL */
    const char *guessed;  /* from its arguments */
};

/* `name` is the kernel's for the process, and serves if its arguments cannot be read. */
struct service process_service(struct process *process, const char *name);
/* Reads the arguments again if an exec had not yet laid them out. */
void process_service_retry(struct process *process);
/* A forked worker often writes its title over its environment, or is gone before that is read. `parent` may
 * be NULL. */
void process_service_inherit(struct process *child, const struct process *parent);
void process_service_forget(struct process *process);
