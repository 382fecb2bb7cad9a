#include "object/code_flow.h"

#include "object/instruction.h"

#define MAX_FRAME_BYTES (1 << 20)

/* The frame just before an instruction runs. Offsets count from the stack pointer at the function's entry. */
struct frame_state {
    int32_t depth;
    int32_t frame_pointer; /* 0 when not saved */
    int32_t link_register;
};

struct site {
    struct frame_state state;
    size_t function; /* the offset of the entry that it was reached from */
    size_t length;   /* 0 until reached */
};

struct flow {
    uint16_t machine;
    struct reader code;
    struct site *sites; /* one for each byte */
    GArray *unfollowed; /* size_t */
    size_t function;
};

static struct instruction decode(const struct flow *flow, size_t offset)
{
    struct reader code = reader_over(flow->code.data + offset, flow->code.size - offset);
    return instruction_decode(flow->machine, code);
}

static int32_t slot_after(int32_t slot, struct stack_transfer transfer, int32_t depth)
{
    if (transfer.direction == TRANSFER_RESTORE)
        return 0;
    return transfer.direction == TRANSFER_SAVE && slot == 0 ? transfer.offset - depth : slot;
}

/* False if another path came here with another frame. */
static bool reach(struct flow *flow, size_t offset, struct frame_state state)
{
    if (offset >= flow->code.size)
        return false;
    struct site *site = &flow->sites[offset];
    if (site->length > 0)
        return site->state.depth == state.depth && site->state.frame_pointer == state.frame_pointer &&
               site->state.link_register == state.link_register;
    *site = (struct site){state, flow->function, 1};
    g_array_append_val(flow->unfollowed, offset);
    return true;
}

static bool follow_instruction(struct flow *flow, size_t offset)
{
    struct instruction instruction = decode(flow, offset);
    struct frame_state state = flow->sites[offset].state;
    int64_t depth = (int64_t)state.depth + instruction.stack_growth;
    if (instruction.kind == INSTRUCTION_UNKNOWN || depth < 0 || depth > MAX_FRAME_BYTES)
        return false;
    flow->sites[offset].length = instruction.length;
    state.depth = (int32_t)depth;
    state.frame_pointer = slot_after(state.frame_pointer, instruction.frame_pointer, state.depth);
    state.link_register = slot_after(state.link_register, instruction.link_register, state.depth);

    size_t target = offset + (size_t)instruction.target;
    bool has_target = instruction.kind == INSTRUCTION_BRANCH || instruction.kind == INSTRUCTION_JUMP;
    /* A jump to other code is a tail call, and so has given its frame back. */
    if (has_target && !(target < flow->code.size ? reach(flow, target, state) : state.depth == 0))
        return false;
    if (instruction.kind == INSTRUCTION_LEAVE)
        return state.depth == 0;
    return instruction.kind == INSTRUCTION_JUMP || instruction.kind == INSTRUCTION_TRAP ||
           reach(flow, offset + instruction.length, state);
}

static bool follow_function(struct flow *flow, size_t entry)
{
    flow->function = entry;
    bool is_sound = reach(flow, entry, (struct frame_state){0});
    for (size_t i = 0; is_sound && i < flow->unfollowed->len; i++)
        is_sound = follow_instruction(flow, g_array_index(flow->unfollowed, size_t, i));
    g_array_set_size(flow->unfollowed, 0);
    return is_sound;
}

/* Returns the entry of the first function that is not sound, or the size of the code. */
static size_t follow_functions(struct flow *flow)
{
    size_t offset = 0;
    while (offset < flow->code.size) {
        struct instruction instruction = decode(flow, offset);
        struct site *site = &flow->sites[offset];
        /* What looks like padding may be the first instruction of the next function. */
        if (site->length == 0 && instruction.kind == INSTRUCTION_PADDING)
            *site = (struct site){.function = offset, .length = instruction.length};
        else if (site->length == 0 && !follow_function(flow, offset))
            break;
        offset += instruction.length;
    }
    return offset;
}

static struct unwind_rule rule_of(uint16_t machine, struct frame_state state)
{
    struct frame_layout layout = {.cfa_register = ARM64_SP,
                                  .cfa_offset = state.depth,
                                  .ra_offset = state.link_register,
                                  .fp_offset = state.frame_pointer};
    if (machine == EM_X86_64)
        layout = (struct frame_layout){.cfa_register = X86_64_RSP,
                                       .cfa_offset = state.depth + 8,
                                       .ra_offset = -8,
                                       .fp_offset = state.frame_pointer ? state.frame_pointer - 8 : 0};
    return rule_from_layout(&layout);
}

void code_flow_add_rows(struct row_list *rows, uint64_t address, struct reader code)
{
    g_autofree struct site *sites = g_new0(struct site, code.size);
    g_autoptr(GArray) unfollowed = g_array_new(FALSE, FALSE, sizeof(size_t));
    struct flow flow = {
        .machine = rows->image->machine, .code = code, .sites = sites, .unfollowed = unfollowed};
    size_t unsound_from = follow_functions(&flow);
    for (size_t offset = 0; offset < code.size; offset++) {
        const struct site *site = &sites[offset];
        uint64_t start = address + offset;
        if (site->length > 0 && site->function < unsound_from)
            row_list_add(rows, start, start + site->length, rule_of(flow.machine, site->state));
    }
}
