/* The instructions of DWARF call frame information (DWARF 5, section 6.4.2), run for the registers that the
 * walker follows. */
#pragma once

#include "object/unwind/row_list.h"

/* The preserved registers come first, each at its index. */
enum cfi_tracked {
    CFI_RETURN_ADDRESS = UNWIND_PRESERVED_REGISTERS,
    CFI_FRAME_POINTER,
    CFI_STACK_POINTER,
    CFI_TRACKED_REGISTERS,
};

enum cfi_location {
    CFI_UNCHANGED,
    CFI_UNDEFINED,
    CFI_AT_CFA,      /* saved at CFA + value */
    CFI_AT_REGISTER, /* saved at the register numbered base + value */
    CFI_IN_REGISTER, /* held by the register numbered value */
    CFI_ELSEWHERE,
};

struct cfi_saved {
    enum cfi_location location;
    uint8_t base;
    int64_t value;
};

struct cfi_state {
    enum unwind_kind cfa_kind;
    uint64_t cfa_register;
    int64_t cfa_offset;
    uint64_t cfa_addend;
    uint8_t cfa_index_register;
    /* The last offset that was given outside an expression. As in libgcc, DW_CFA_def_cfa_register goes back
     * to it, which libgcrypt's assembly counts on. */
    int64_t plain_offset;
    struct cfi_saved saved[CFI_TRACKED_REGISTERS];
};

/* A common information entry (CIE): what the programs of many functions share. */
struct cfi_common {
    uint16_t machine;
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t return_register;
    uint8_t address_encoding;
    bool has_augmentation_data;
    bool is_signal_frame;
    struct cfi_state initial;
};

int64_t cfi_read_signed(struct reader *reader);

/* Runs a CIE's own instructions, which set `initial`. */
bool cfi_run_initial(struct cfi_common *common, struct reader instructions);

/* Adds the rows of the function at [start, end). From a damaged instruction on they are UNWIND_UNSUPPORTED,
 * and the result is false. A description that the code belies adds none. */
bool cfi_run(const struct cfi_common *common, struct reader instructions, uint64_t start, uint64_t end,
             struct row_list *rows);
