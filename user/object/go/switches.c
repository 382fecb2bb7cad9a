#include "object/go/switches.h"

#include "object/decode/instruction.h"
#include "object/unwind/row_list.h"

#define MAX_FUNCTION_BYTES 2048

struct listing {
    uint16_t machine;
    GArray *instructions; /* struct instruction, beside the steps */
    GArray *steps;
};

static struct go_step *step_at(const struct listing *listing, size_t index)
{
    return &g_array_index(listing->steps, struct go_step, index);
}

static const struct instruction *instruction_at(const struct listing *listing, size_t index)
{
    return &g_array_index(listing->instructions, struct instruction, index);
}

static bool list_instructions(struct listing *listing, struct reader code, uint64_t address,
                              struct go_values depths)
{
    for (bool has_depth = go_values_next(&depths); has_depth && reader_left(&code) > 0;) {
        struct instruction instruction = instruction_decode(listing->machine, code);
        if (instruction.kind == INSTRUCTION_UNKNOWN || depths.value < 0)
            return false;
        struct go_step step = {address, address + instruction.length, depths.value, GO_AT_HOME};
        g_array_append_val(listing->instructions, instruction);
        g_array_append_val(listing->steps, step);
        reader_bytes(&code, instruction.length);
        address = step.end;
        if (address >= depths.end)
            has_depth = go_values_next(&depths);
    }
    return true;
}

/* Whether it moves the stack pointer without the table's knowledge. */
static bool is_switch(const struct listing *listing, size_t index)
{
    return instruction_writes(instruction_at(listing, index), stack_pointer_of(listing->machine)) &&
           index + 1 < listing->steps->len &&
           step_at(listing, index + 1)->depth == step_at(listing, index)->depth;
}

static void reach(const struct listing *listing, size_t from, uint64_t address, enum go_phase phase)
{
    for (size_t i = from + 1; i < listing->steps->len && step_at(listing, i)->start <= address; i++)
        if (step_at(listing, i)->start == address)
            step_at(listing, i)->phase = MAX(step_at(listing, i)->phase, phase);
}

static void mark_away(const struct listing *listing)
{
    for (size_t i = 0; i < listing->steps->len; i++) {
        const struct instruction *instruction = instruction_at(listing, i);
        struct go_step *step = step_at(listing, i);
        if (step->phase == GO_LEAVING && instruction_is_call(instruction))
            step->phase = GO_AWAY;
        enum go_phase phase = step->phase == GO_AT_HOME && is_switch(listing, i) ? GO_LEAVING : step->phase;
        if (instruction->kind == INSTRUCTION_BRANCH || instruction->kind == INSTRUCTION_JUMP)
            reach(listing, i, step->start + (uint64_t)instruction->target, phase);
        if (instruction_runs_on(instruction))
            reach(listing, i, step->end, phase);
    }
}

/* What runs on into a return with no further switch is home again. */
static void mark_home(const struct listing *listing)
{
    bool returns = false;
    for (size_t i = listing->steps->len; i-- > 0;) {
        const struct instruction *instruction = instruction_at(listing, i);
        returns = instruction->kind == INSTRUCTION_RETURN ||
                  (returns && instruction_runs_on(instruction) && !is_switch(listing, i));
        if (returns)
            step_at(listing, i)->phase = GO_AT_HOME;
    }
}

static void note_departure(struct go_switches *switches, const struct listing *listing)
{
    for (size_t i = 0; i < listing->steps->len; i++) {
        const struct instruction *instruction = instruction_at(listing, i);
        struct transfer transfer = instruction->transfers[0];
        if (step_at(listing, i)->phase != GO_LEAVING)
            continue;
        if (instruction_writes(instruction, frame_pointer_of(listing->machine)))
            switches->keeps_frame_pointer = false;
        if (switches->first_store < 0 && transfer.direction == TRANSFER_STORE &&
            transfer.base == stack_pointer_of(listing->machine))
            switches->first_store = transfer.offset;
    }
}

bool go_switches_read(struct go_switches *switches, const struct elf_image *image,
                      const struct go_table *table, const struct go_function *function)
{
    uint8_t code[MAX_FUNCTION_BYTES];
    uint64_t size = function->end - function->start;
    g_autoptr(GArray) instructions = g_array_new(FALSE, FALSE, sizeof(struct instruction));
    g_autoptr(GArray) steps = g_array_new(FALSE, FALSE, sizeof(struct go_step));
    struct listing listing = {image->machine, instructions, steps};
    if (size > sizeof(code) || !elf_image_read_address(image, function->start, code, size) ||
        !list_instructions(&listing, reader_over(code, size), function->start,
                           go_table_values(table, function, function->depth_table)))
        return false;
    mark_away(&listing);
    mark_home(&listing);
    *switches = (struct go_switches){g_steal_pointer(&steps), true, -1};
    note_departure(switches, &listing);
    return true;
}
