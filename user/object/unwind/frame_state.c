#include "object/unwind/frame_state.h"

#define MAX_FRAME_BYTES (1 << 24)
#define X86_64_PRESERVED 0xf048U
#define ARM64_PRESERVED 0x7ff80000U

static int32_t entry_depth(const struct frame_state *state)
{
    return state->machine == EM_X86_64 ? 8 : 0;
}

/* With the frame pointer and the link register. */
static uint32_t preserved(const struct frame_state *state)
{
    return state->machine == EM_X86_64 ? X86_64_PRESERVED : ARM64_PRESERVED;
}

static bool is_placed(const struct frame_state *state, unsigned number)
{
    return state->placed >> number & 1;
}

static void place(struct frame_state *state, unsigned number, int64_t depth)
{
    if (depth < -MAX_FRAME_BYTES || depth > MAX_FRAME_BYTES)
        return;
    state->placed |= 1U << number;
    state->depths[number] = (int32_t)depth;
}

struct frame_state frame_state_at_entry(uint16_t machine)
{
    struct frame_state state = {.machine = machine};
    place(&state, stack_pointer_of(machine), entry_depth(&state));
    return state;
}

bool frame_state_growth(const struct frame_state *state, int32_t *bytes)
{
    unsigned sp = stack_pointer_of(state->machine);
    *bytes = state->depths[sp] - entry_depth(state);
    return is_placed(state, sp);
}

bool frame_state_is_unwound(const struct frame_state *state)
{
    int32_t growth = 0;
    return frame_state_growth(state, &growth) && growth == 0 && !(state->changed >> ARM64_LR & 1);
}

/* The depth of the word that is moved, or 0 if it is not known to be within the frame. */
static int32_t slot_of(const struct frame_state *state, struct transfer transfer)
{
    int64_t depth = (int64_t)state->depths[transfer.base] - transfer.offset;
    return is_placed(state, transfer.base) && depth > entry_depth(state) && depth <= MAX_FRAME_BYTES
               ? (int32_t)depth
               : 0;
}

static bool is_near_link(const struct frame_state *state, unsigned number)
{
    return state->near_link >> number & 1;
}

static void place_near_link(struct frame_state *state, unsigned number, int64_t offset)
{
    if (offset < -MAX_FRAME_BYTES || offset > MAX_FRAME_BYTES)
        return;
    state->near_link |= 1U << number;
    state->link_offsets[number] = (int32_t)offset;
}

static bool is_at_link(const struct frame_state *state, struct transfer transfer)
{
    return is_near_link(state, transfer.base) && transfer.offset == state->link_offsets[transfer.base];
}

static void store(struct frame_state *state, struct transfer transfer)
{
    unsigned number = transfer.number, sp = stack_pointer_of(state->machine);
    if ((preserved(state) & ~state->changed) >> number & 1 && !state->slot_depths[number])
        state->slot_depths[number] = slot_of(state, transfer);
    if (is_at_link(state, transfer))
        state->near_link = 0;
    if (transfer.base == sp && !is_placed(state, sp) && is_placed(state, number) &&
        !is_near_link(state, sp)) {
        state->near_link = 0;
        place_near_link(state, sp, transfer.offset);
        state->link_depth = state->depths[number];
    }
}

static void load(struct frame_state *state, const struct frame_state *before, struct transfer transfer)
{
    int32_t slot = slot_of(before, transfer);
    if (slot && slot == before->slot_depths[transfer.number]) {
        state->slot_depths[transfer.number] = 0;
        state->changed &= ~(1U << transfer.number);
    }
    if (is_at_link(before, transfer))
        place(state, transfer.number, before->link_depth);
}

static void release_slots(struct frame_state *state, const struct frame_state *before)
{
    unsigned sp = stack_pointer_of(state->machine);
    if (!is_placed(state, sp) || !is_placed(before, sp))
        return;
    for (unsigned number = 0; number < INSTRUCTION_REGISTERS; number++)
        if (state->slot_depths[number] > state->depths[sp] &&
            state->slot_depths[number] <= before->depths[sp])
            state->slot_depths[number] = 0;
}

void frame_state_run(struct frame_state *state, const struct instruction *instruction)
{
    if (!instruction->written && !instruction->transfers[0].direction && !instruction->transfers[1].direction)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(instruction->transfers); i++)
        if (instruction->transfers[i].direction == TRANSFER_STORE)
            store(state, instruction->transfers[i]);
    const struct frame_state before = *state;
    struct sum sum = instruction->sum;
    state->placed &= ~instruction->written;
    state->near_link &= ~instruction->written;
    if (sum.is_present && is_near_link(&before, sum.from))
        place_near_link(state, sum.to, (int64_t)before.link_offsets[sum.from] - sum.addend);
    state->changed |= instruction->written & preserved(state);
    if (sum.is_present && is_placed(&before, sum.from))
        place(state, sum.to, (int64_t)before.depths[sum.from] - sum.addend);
    for (size_t i = 0; i < G_N_ELEMENTS(instruction->transfers); i++)
        if (instruction->transfers[i].direction == TRANSFER_LOAD)
            load(state, &before, instruction->transfers[i]);
    if (instruction_writes(instruction, stack_pointer_of(state->machine)))
        release_slots(state, &before);
}

uint32_t frame_state_lost(const struct frame_state *state)
{
    uint32_t lost = 0;
    for (uint32_t left = state->changed; left; left &= left - 1)
        if (!state->slot_depths[__builtin_ctz(left)])
            lost |= left & -left;
    return lost;
}

/* A frame pointer stays right whatever else is pushed. Failing that and the stack pointer, a register that
 * calls preserve is the likeliest to be the one from which the function will restore it. */
static struct unwind_rule rule_for_cfa(const struct frame_state *state, struct frame_layout layout)
{
    unsigned sp = stack_pointer_of(state->machine), fp = frame_pointer_of(state->machine);
    bool has_frame_pointer =
        is_placed(state, fp) && state->slot_depths[fp] && state->depths[fp] == state->slot_depths[fp];
    if (!has_frame_pointer && !is_placed(state, sp) && (is_near_link(state, sp) || is_near_link(state, fp))) {
        layout.cfa_register = is_near_link(state, sp) ? sp : fp;
        layout.cfa_offset = state->link_offsets[layout.cfa_register];
        struct unwind_rule rule = rule_from_layout(&layout);
        rule.kind = UNWIND_DEREFERENCE;
        rule.addend = state->link_depth;
        return rule;
    }
    uint32_t lasting = state->placed & preserved(state);
    if (!state->placed)
        return (struct unwind_rule){.kind = UNWIND_UNSUPPORTED};
    layout.cfa_register = has_frame_pointer      ? fp
                          : is_placed(state, sp) ? sp
                                                 : (unsigned)__builtin_ctz(lasting ? lasting : state->placed);
    layout.cfa_offset = state->depths[layout.cfa_register];
    return rule_from_layout(&layout);
}

struct unwind_rule frame_state_rule(const struct frame_state *state)
{
    int32_t growth = 0;
    int32_t ra_depth = state->machine == EM_X86_64 ? 8 : state->slot_depths[ARM64_LR];
    if ((frame_state_growth(state, &growth) && growth < 0) || (!ra_depth && state->changed >> ARM64_LR & 1))
        return (struct unwind_rule){.kind = UNWIND_UNSUPPORTED};
    struct unwind_rule rule = rule_for_cfa(
        state, (struct frame_layout){.ra_offset = -ra_depth,
                                     .fp_offset = -state->slot_depths[frame_pointer_of(state->machine)]});
    for (uint32_t left = preserved(state); left; left &= left - 1) {
        unsigned number = (unsigned)__builtin_ctz(left);
        uint64_t index = preserved_index_of(state->machine, number);
        if (state->slot_depths[number] && index != UNWIND_NOT_PRESERVED)
            rule_save_register(&rule, index, -state->slot_depths[number]);
    }
    return rule;
}
