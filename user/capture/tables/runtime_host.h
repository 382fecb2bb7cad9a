/* Capture as the runtimes' host: it loads tables and walkers for them, and puts their bytes into maps. */
#pragma once

#include "capture/tables/code_tables.h"
#include "runtime/runtime.h"

/* For g_free. The arguments must outlive the result. */
struct runtime_host *runtime_host_create(struct code_tables *tables, struct process_table *processes,
                                         const struct programs *programs,
                                         const struct capture_options *options, struct memory_budget *memory);
