/* Unwind rows under construction. Each source of rules fills a list of its own, in order of address, and the
 * lists are then laid over one another. Lists that are merged must share their set of rules. */
#pragma once

#include "base/interner.h"
#include "include/unwind_row.h"
#include "object/decode/registers.h"
#include "object/elf/image.h"

static inline uint64_t preserved_index_of(uint16_t machine, uint64_t number)
{
    return machine == EM_X86_64 ? unwind_preserved_index_x86_64(number)
                                : unwind_preserved_index_arm64(number);
}

#define RULE_NONE 0
#define ROW_LIST_MAX_ROWS ((size_t)16 << 20)

struct row_list {
    const struct elf_image *image;
    struct interner *rules;            /* of struct unwind_rule, with UNWIND_NONE first */
    const struct elf_segment *segment; /* where the last rule went */
    struct unwind_row *rows;           /* none, or from offset 0 to a last row of RULE_NONE */
    size_t count;
    size_t capacity;
    bool overflowed;
    bool lacks_memory; /* which was a setback, so the rows will not be used */
};

/* A frame as its source describes it, before it is made to fit a rule's narrow fields. */
struct frame_layout {
    uint64_t cfa_register;
    int64_t cfa_offset;
    /* From the CFA; 0 for a register that is not saved, and so a return address in arm64's link register. */
    int64_t ra_offset;
    int64_t fp_offset;
};

/* UNWIND_REGISTER, or UNWIND_UNSUPPORTED if the layout does not fit. */
struct unwind_rule rule_from_layout(const struct frame_layout *layout);
/* Says where the preserved register with this index is saved, or that it is lost if the rule cannot say so.
 */
void rule_save_register(struct unwind_rule *rule, uint64_t index, int64_t offset);

struct row_list row_list_over(const struct elf_image *image, struct interner *rules);
void row_list_clear(struct row_list *list);
#define AUTO_ROW_LIST __attribute__((cleanup(row_list_clear))) struct row_list

/* Gives the addresses [start, end) a rule. What lies outside code, or before the end of the list, is
 * ignored. */
void row_list_add(struct row_list *list, uint64_t start, uint64_t end, struct unwind_rule rule);

/* Gives `list` the rules of `filler` wherever it has none, and empties `filler`. */
void row_list_fill(struct row_list *list, struct row_list *filler);

/* The number of rows that start at or before this offset. */
size_t rows_up_to(const struct unwind_row *rows, size_t count, uint64_t file_offset);
