#include "object/functions.h"

#include "object/decode/instruction.h"
#include "object/object_parts.h"
#include "object/unwind/cfi.h"

enum {
    MAX_DECODED_BYTES = 64 << 10,
    MAX_CALLEES = 256,
};

struct function_index {
    const struct elf_image *image;
    GArray *starts; /* the addresses at which the unwind entries begin, in order */
};

struct function_index *function_index_create(const struct object_file *object)
{
    struct function_index index = {object->image, cfi_list_entry_starts(object->image)};
    return g_memdup2(&index, sizeof(index));
}

void function_index_destroy(struct function_index *index)
{
    if (index)
        g_array_unref(index->starts);
    g_free(index);
}

struct function_extent function_index_find(const struct function_index *index, uint64_t address)
{
    const uint64_t *starts = (const uint64_t *)index->starts->data;
    size_t low = 0, high = index->starts->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (starts[middle] <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0 || low == index->starts->len)
        return (struct function_extent){0};
    return (struct function_extent){starts[low - 1], starts[low] - starts[low - 1]};
}

bool function_list_holds(const GArray *functions, uint64_t address)
{
    for (guint i = 0; i < functions->len; i++) {
        if (g_array_index(functions, struct function_extent, i).address == address)
            return true;
    }
    return false;
}

GArray *function_index_list_callees(const struct function_index *index, struct function_extent function)
{
    GArray *callees = g_array_new(FALSE, FALSE, sizeof(struct function_extent));
    uint64_t offset;
    if (!elf_image_offset_of(index->image, function.address, &offset))
        return callees;
    g_autoptr(GBytes) bytes = elf_image_read_bytes(index->image, offset, function.size, MAX_DECODED_BYTES);
    for (struct reader code = reader_over_bytes(bytes); reader_left(&code) && callees->len < MAX_CALLEES;) {
        struct instruction instruction = instruction_skim(index->image->machine, code);
        if (instruction.kind == INSTRUCTION_UNKNOWN)
            break;
        uint64_t target = function.address + code.position + (uint64_t)instruction.target;
        reader_bytes(&code, instruction.length);
        if (instruction.kind != INSTRUCTION_CALL && !instruction_jumps(&instruction))
            continue;
        struct function_extent callee = function_index_find(index, target);
        if (callee.size && callee.address == target && target != function.address &&
            !function_list_holds(callees, target))
            g_array_append_val(callees, callee);
    }
    return callees;
}
