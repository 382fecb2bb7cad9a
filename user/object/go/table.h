/* The table of functions that every Go program keeps for its own tracebacks (pclntab), stripped or not. It
 * gives names, lines and stack depths for 64-bit programs of Go 1.16 and later, and inlined calls from 1.18.
 */
#pragma once

#include "object/elf/image.h"
#include "object/symbols/source_place.h"

enum go_function_flag {
    GO_TOP_FRAME = 1,    /* a traceback ends here */
    GO_WRITES_STACK = 2, /* it sets the stack pointer in a way that the table does not describe */
};

struct go_function {
    const char *name;
    uint64_t start;
    uint64_t end;
    uint32_t flags; /* enum go_function_flag */
    uint32_t depth_table;
    uint32_t file_table;
    uint32_t line_table;
    uint32_t inline_table; /* 0 when nothing is inlined */
    uint32_t inline_tree;
    uint32_t unit;
};

/* Walks one of a function's tables, each step giving the value that holds in [start, end). */
struct go_values {
    struct reader steps;
    uint32_t instruction_bytes;
    uint64_t start;
    uint64_t end;
    int32_t value;
};

struct go_table;

bool go_table_is_present(const struct elf_image *image);

/* The table borrows the image. */
struct go_table *go_table_load(const struct elf_image *image, GError **error);
void go_table_destroy(struct go_table *table);
DEFINE_AUTO(go_table, go_table_destroy)
size_t go_table_memory_bytes(const struct go_table *table);

/* Functions are in order of address. A damaged one is false. */
size_t go_table_function_count(const struct go_table *table);
bool go_table_function(const struct go_table *table, size_t index, struct go_function *function);
bool go_table_function_at(const struct go_table *table, uint64_t address, struct go_function *function);
bool go_table_function_named(const struct go_table *table, const char *name, struct go_function *function);

struct go_values go_table_values(const struct go_table *table, const struct go_function *function,
                                 uint32_t which);
bool go_values_next(struct go_values *values);
/* -1 where the table says nothing. */
int32_t go_table_value_at(const struct go_table *table, const struct go_function *function, uint32_t which,
                          uint64_t address);

/* Gives no places for an address outside Go's code. */
void go_table_find(const struct go_table *table, uint64_t address, struct source_places *found);
