/* The name of the service that a process is. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Its OTEL_SERVICE_NAME, or NULL. `has_environment` is as for procfs_read_variable. */
char *service_declared_name(pid_t pid, bool *has_environment);

/* A Java application server's name, another Java program's main class or jar, an interpreter's script, or
 * else `process_name`. `argv` may be NULL. */
char *service_name(char *const *argv, const char *process_name);
