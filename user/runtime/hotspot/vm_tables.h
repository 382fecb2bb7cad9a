/* The tables in which HotSpot describes its own C++ structures to debuggers (gHotSpotVMStructs and its kin),
 * read from a running JVM into one dictionary:
 *
 *     Type::field     the field's offset, or its address if it is static
 *     sizeof Type     the type's size
 *     NAME            an integer constant
 *     -XX:Name        the address of a flag's value */
#pragma once

#include "object/object_file.h"
#include "process/memory.h"

enum {
    VM_TABLE_SYMBOLS = 15
};

/* Where the variables that lead to the tables lie in the process. */
struct vm_table_symbols {
    uint64_t addresses[VM_TABLE_SYMBOLS];
};

/* `load_bias` is what the dynamic linker added to the library's addresses. */
bool vm_tables_locate(struct object_file *libjvm, uint64_t load_bias, struct vm_table_symbols *symbols,
                      GError **error);

struct vm_tables;

/* Never NULL, but empty or partial until the library's initializers have run. */
struct vm_tables *vm_tables_read(const struct process_memory *memory, const struct vm_table_symbols *symbols);
void vm_tables_destroy(struct vm_tables *tables);
DEFINE_AUTO(vm_tables, vm_tables_destroy)

/* The value of the first of `keys`, which are separated by "|", that this JVM has. */
bool vm_tables_find(const struct vm_tables *tables, const char *keys, uint64_t *value);
