/* What a lock is called: the variable that holds it, its file, or its runtime's name for it. */
#pragma once

#include "capture/tables/code_view.h"
#include "include/lock_records.h"

struct lock_names;

struct lock_names *lock_names_create(const struct code_view *code);
void lock_names_destroy(struct lock_names *names);

/* As lock_marker takes it, for g_free. */
char *lock_names_find(struct lock_names *names, struct process *process,
                      const struct lock_wait_record *record);

void lock_names_end_window(struct lock_names *names);
