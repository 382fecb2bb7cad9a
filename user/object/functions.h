/* The functions of a file that may have no symbols, by its index of unwind entries and by their calls. */
#pragma once

#include "object/object_file.h"

/* By the linker's addresses. The size includes the padding that follows. */
struct function_extent {
    uint64_t address, size;
};

struct function_index;

struct function_index *function_index_create(const struct object_file *object);
void function_index_destroy(struct function_index *index);
DEFINE_AUTO(function_index, function_index_destroy)

/* The function that holds the address. Its size is 0 if there is none. */
struct function_extent function_index_find(const struct function_index *index, uint64_t address);

/* The other functions to whose first instruction this one calls or jumps directly, as struct function_extent,
 * each once. There are none for one of more than 64 KiB, and at most 256. */
GArray *function_index_list_callees(const struct function_index *index, struct function_extent function);
/* Whether one of such a list begins at the address. */
bool function_list_holds(const GArray *functions, uint64_t address);
