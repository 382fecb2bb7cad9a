/* What the files behind process_table.h share. process_table.c follows the kernel's reports,
 * process_table_search.c finds what they do not tell, and process_table_upkeep.c lets go and forgets. */
#pragma once

#include "process/process_table.h"

struct process_table {
    struct process_table_options options;
    GHashTable *latest; /* by PID */
    struct mapped_files *files;
    bool exits_may_be_missing;
    size_t ended_count;
};

bool process_exists(pid_t pid);
struct file_user process_as_user(const struct process *process, const struct mapping *mapping);
void process_table_open_files(const struct process_table *table, const struct process *process);
/* Frees it, and all that came before it under its PID. */
void process_table_forget(struct process_table *table, struct process *process);
