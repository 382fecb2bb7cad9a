#include "object/function_flow.h"

#include "object/decode/instruction.h"
#include "object/object_parts.h"
#include "object/symbols/plt.h"
#include "object/unwind/cfi.h"

enum {
    MOST_INSTRUCTIONS = 8192,
    MOST_SKIPPED_BYTES = 80,
};

/* By DWARF number. */
#ifdef __aarch64__
static const uint8_t argument_registers[] = {0, 1, 2, 3, 4};
#define REGISTERS_OF_RETURN (3U << 30)
#else
static const uint8_t argument_registers[] = {5, 4, 1, 2, 8};
#define REGISTERS_OF_RETURN (1U << 7)
#endif

struct search {
    struct object_file *object;
    uint64_t entry, size;
    GHashTable *others, *seen;
    GHashTable *starts; /* of the file's functions, as far as its unwind entries say */
    GArray *waiting;    /* uint64_t */
    struct function_flow flow;
};

static struct instruction decode_at(const struct search *search, uint64_t address)
{
    uint8_t code[INSTRUCTION_MAX_BYTES];
    size_t size = sizeof(code);
    while (size && !object_file_read(search->object, address, code, size))
        size--;
    return instruction_decode(HOST_MACHINE, reader_over(code, size));
}

/* Through the PLT, where that leads back into the file. 0 where it leads out. */
static uint64_t resolve(struct search *search, uint64_t target)
{
    g_autofree char *name =
        target - search->entry < search->size ? NULL : plt_target_at(search->object->image, target);
    if (!name || object_file_find_symbol(search->object, name, &target, NULL))
        return target;
    g_ptr_array_add(search->flow.imports, g_steal_pointer(&name));
    return 0;
}

static bool reaches_other(struct search *search, uint64_t target)
{
    bool is_other =
        target != search->entry && g_hash_table_contains(search->others, GSIZE_TO_POINTER(target));
    if (is_other)
        g_array_append_val(search->flow.reached, target);
    return is_other;
}

/* What follows a call that does not return is another function. */
static bool ends_function(const struct search *search, uint64_t next)
{
    return next == search->entry + search->size ||
           g_hash_table_contains(search->starts, GSIZE_TO_POINTER(next));
}

static void follow(struct search *search, uint64_t address)
{
    while (g_hash_table_add(search->seen, GSIZE_TO_POINTER(address))) {
        struct instruction instruction = decode_at(search, address);
        bool has_target = instruction_jumps(&instruction) || instruction.kind == INSTRUCTION_CALL;
        uint64_t target = has_target ? resolve(search, address + (uint64_t)instruction.target) : 0;
        if (target && !reaches_other(search, target) && instruction_jumps(&instruction))
            g_array_append_val(search->waiting, target);
        if (instruction.kind == INSTRUCTION_RETURN && !instruction.refuses_uprobe)
            g_array_append_val(search->flow.returns, address);
        else if (instruction.kind == INSTRUCTION_RETURN || instruction.kind == INSTRUCTION_INDIRECT_JUMP ||
                 instruction.kind == INSTRUCTION_UNKNOWN ||
                 g_hash_table_size(search->seen) > MOST_INSTRUCTIONS)
            search->flow.leaves_unseen = true;
        search->flow.calls_unseen |= instruction.kind == INSTRUCTION_INDIRECT_CALL;
        uint64_t next = address + instruction.length;
        if (!instruction_runs_on(&instruction) || g_hash_table_size(search->seen) > MOST_INSTRUCTIONS ||
            ends_function(search, next))
            return;
        address = next;
    }
}

struct function_flow function_flow_follow(struct object_file *object, uint64_t entry, uint64_t size,
                                          GHashTable *others)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) waiting = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(GHashTable) starts = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) listed = cfi_list_entry_starts(object->image);
    for (guint i = 0; i < listed->len; i++)
        g_hash_table_add(starts, GSIZE_TO_POINTER(g_array_index(listed, uint64_t, i)));
    struct search search = {object,
                            entry,
                            size,
                            others,
                            seen,
                            starts,
                            waiting,
                            {g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                             .reached = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                             .imports = g_ptr_array_new_with_free_func(g_free)}};
    g_array_append_val(waiting, entry);
    for (guint i = 0; i < waiting->len; i++)
        follow(&search, g_array_index(waiting, uint64_t, i));
    return search.flow;
}

void function_flow_clear(struct function_flow *flow)
{
    g_clear_pointer(&flow->returns, g_array_unref);
    g_clear_pointer(&flow->reached, g_array_unref);
    g_clear_pointer(&flow->imports, g_ptr_array_unref);
}

/* arm64's paciasp and its kin are hints, which the decoder passes over. */
static bool signs_return_address(const uint8_t *code)
{
    return HOST_MACHINE == EM_AARCH64 && code[3] == 0xd5 && code[2] == 0x03 && code[1] == 0x23;
}

/* `holders` has a bit for each register that holds the argument. */
static bool arguments_are_shifted_by(const uint32_t *holders, unsigned count, unsigned shift)
{
    for (unsigned i = 0; i < count; i++) {
        if (!(holders[i] >> argument_registers[i + shift] & 1))
            return false;
    }
    return true;
}

static uint32_t follow_copies(uint32_t holders, const struct instruction *instruction)
{
    const struct sum *sum = &instruction->sum;
    bool is_copied = sum->is_present && !sum->addend && holders >> sum->from & 1;
    return (holders & ~instruction->written) | (is_copied ? 1U << sum->to : 0);
}

struct function_entry function_cheapest_entry(const struct object_file *object, uint64_t entry,
                                              unsigned argument_count)
{
    uint32_t holders[FUNCTION_MOST_ARGUMENTS];
    for (unsigned i = 0; i < argument_count; i++)
        holders[i] = 1U << argument_registers[i];
    uint8_t code[INSTRUCTION_MAX_BYTES];
    for (uint64_t address = entry;
         address - entry < MOST_SKIPPED_BYTES && object_file_read(object, address, code, sizeof(code));) {
        struct instruction instruction = instruction_decode(HOST_MACHINE, reader_over(code, sizeof(code)));
        bool is_cheap =
            instruction_is_emulated(HOST_MACHINE, &instruction, code) && !instruction.refuses_uprobe;
        for (unsigned shift = 0; is_cheap && shift <= 1; shift++) {
            if (arguments_are_shifted_by(holders, argument_count, shift))
                return (struct function_entry){address, shift};
        }
        bool is_plain = instruction.kind == INSTRUCTION_PLAIN || instruction.kind == INSTRUCTION_PADDING;
        if (!is_plain || instruction.written & REGISTERS_OF_RETURN || signs_return_address(code))
            break;
        for (unsigned i = 0; i < argument_count; i++)
            holders[i] = follow_copies(holders[i], &instruction);
        address += instruction.length;
    }
    return (struct function_entry){entry, false};
}
