/* Where a function of Go's runtime runs on another stack than its frame's. Go's table says only that it does
 * somewhere, so its instructions are read. */
#pragma once

#include "object/go/table.h"

enum go_phase {
    GO_AT_HOME, /* the table's depth holds */
    GO_LEAVING, /* on the other stack, before the first call there */
    GO_AWAY,
};

struct go_step {
    uint64_t start;
    uint64_t end;
    int32_t depth;
    enum go_phase phase;
};

struct go_switches {
    GArray *steps;            /* struct go_step, one for each instruction */
    bool keeps_frame_pointer; /* on the other stack */
    int32_t first_store;      /* where it first puts a register there, from the stack pointer; or -1 */
};

/* False for a function that is too long or cannot be read. The caller frees `steps`. */
bool go_switches_read(struct go_switches *switches, const struct elf_image *image,
                      const struct go_table *table, const struct go_function *function);
