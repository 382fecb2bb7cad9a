/* All that is known of the targets' code, for those who walk and name stacks. */
#pragma once

#include "capture/tables/code_tables.h"
#include "runtime/runtimes.h"

struct code_view {
    struct process_table *processes;
    struct code_tables *tables;
    struct runtimes *runtimes;
};
