#include "object/unwind/cfi_program.h"

#include <dwarf.h>
#include <string.h>

#include "object/unwind/code_flow.h"

#define OPENING_BYTES 24
/* Shorter leaves are many, and each would cost a read. */
#define MIN_DOUBTED_BYTES 128
#define MAX_REMEMBERED_STATES 16
#define OPERAND_MASK 0x3f
/* Where x86-64's signal frame keeps the interrupted stack pointer. */
#define X86_64_SIGNAL_SP_OFFSET 160

struct machine {
    const struct cfi_common *common;
    struct reader code;
    struct cfi_state state;
    size_t remembered_count;
    struct cfi_state remembered[MAX_REMEMBERED_STATES];
};

int64_t cfi_read_signed(struct reader *reader)
{
    size_t start = reader->position;
    uint64_t value = reader_varint(reader);
    size_t bits = 7 * (reader->position - start);
    if (bits > 0 && bits < 64 && (value >> (bits - 1) & 1))
        value |= UINT64_MAX << bits;
    return (int64_t)value;
}

static int64_t factored(const struct machine *machine, uint64_t value)
{
    return (int64_t)(value * (uint64_t)machine->common->data_alignment);
}

static int64_t read_factored(struct machine *machine, bool is_signed)
{
    return factored(machine,
                    is_signed ? (uint64_t)cfi_read_signed(&machine->code) : reader_varint(&machine->code));
}

/* CFI_TRACKED_REGISTERS for any other. */
static enum cfi_tracked tracked(const struct cfi_common *common, uint64_t number)
{
    if (number == common->return_register)
        return CFI_RETURN_ADDRESS;
    if (number == frame_pointer_of(common->machine))
        return CFI_FRAME_POINTER;
    if (number == stack_pointer_of(common->machine))
        return CFI_STACK_POINTER;
    uint64_t index = preserved_index_of(common->machine, number);
    return index == UNWIND_NOT_PRESERVED ? CFI_TRACKED_REGISTERS : (enum cfi_tracked)index;
}

static void set_saved(struct machine *machine, uint64_t number, enum cfi_location location, int64_t value)
{
    enum cfi_tracked which = tracked(machine->common, number);
    if (which != CFI_TRACKED_REGISTERS)
        machine->state.saved[which] = (struct cfi_saved){.location = location, .value = value};
}

static void restore_saved(struct machine *machine, uint64_t number)
{
    enum cfi_tracked which = tracked(machine->common, number);
    if (which != CFI_TRACKED_REGISTERS)
        machine->state.saved[which] = machine->common->initial.saved[which];
}

/* Reads "a register plus an offset", with which every expression that is understood here begins. */
static bool read_register_term(struct reader *expression, uint64_t *number, int64_t *offset)
{
    uint8_t operation = reader_u8(expression);
    *number = (uint64_t)operation - DW_OP_breg0;
    *offset = cfi_read_signed(expression);
    return operation >= DW_OP_breg0 && operation <= DW_OP_breg31 && !expression->failed;
}

/* The rest of the linker's "sp + offset + ((pc & 15) >= threshold) * 8". */
static bool read_plt_tail(struct reader expression, uint64_t *threshold)
{
    static const uint8_t before[] = {DW_OP_breg0 + X86_64_RIP, 0, DW_OP_lit15, DW_OP_and};
    static const uint8_t after[] = {DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus};
    const uint8_t *start = reader_bytes(&expression, sizeof(before));
    *threshold = (uint64_t)reader_u8(&expression) - DW_OP_lit0;
    const uint8_t *end = reader_bytes(&expression, sizeof(after));
    return start && end && reader_left(&expression) == 0 && *threshold < 16 &&
           memcmp(start, before, sizeof(before)) == 0 && memcmp(end, after, sizeof(after)) == 0;
}

/* Passes over "+ register * 8", if that comes next. OpenSSL's multiplications keep the old stack pointer past
 * an array of variable length. */
static bool read_index_term(struct reader *expression, uint8_t *index_register)
{
    static const uint8_t scale[] = {DW_OP_lit8, DW_OP_mul, DW_OP_plus};
    struct reader rest = *expression;
    uint64_t number = 0;
    int64_t offset = 0;
    if (!read_register_term(&rest, &number, &offset) || offset != 0)
        return false;
    const uint8_t *operations = reader_bytes(&rest, sizeof(scale));
    if (!operations || memcmp(operations, scale, sizeof(scale)) != 0)
        return false;
    *index_register = (uint8_t)number;
    *expression = rest;
    return true;
}

static enum unwind_kind read_cfa_expression(struct reader expression, struct cfi_state *state)
{
    if (!read_register_term(&expression, &state->cfa_register, &state->cfa_offset))
        return UNWIND_UNSUPPORTED;
    if (reader_left(&expression) == 0)
        return UNWIND_REGISTER;
    if (read_plt_tail(expression, &state->cfa_addend))
        return UNWIND_PLT;
    state->cfa_addend = 0;
    bool is_indexed = read_index_term(&expression, &state->cfa_index_register);
    if (reader_u8(&expression) != DW_OP_deref)
        return UNWIND_UNSUPPORTED;
    if (reader_left(&expression) > 0) {
        if (reader_u8(&expression) != DW_OP_plus_uconst)
            return UNWIND_UNSUPPORTED;
        state->cfa_addend = reader_varint(&expression);
    }
    bool is_whole = !expression.failed && reader_left(&expression) == 0 && state->cfa_addend <= INT32_MAX;
    return !is_whole ? UNWIND_UNSUPPORTED : is_indexed ? UNWIND_INDEXED : UNWIND_DEREFERENCE;
}

static struct reader read_block(struct reader *code)
{
    uint64_t size = reader_varint(code);
    return reader_slice(code, size);
}

static void save_by_expression(struct machine *machine, uint64_t number)
{
    struct reader expression = read_block(&machine->code);
    uint64_t base = 0;
    int64_t offset = 0;
    bool is_plain = read_register_term(&expression, &base, &offset) && reader_left(&expression) == 0;
    enum cfi_tracked which = tracked(machine->common, number);
    if (which != CFI_TRACKED_REGISTERS)
        machine->state.saved[which] =
            (struct cfi_saved){is_plain ? CFI_AT_REGISTER : CFI_ELSEWHERE, (uint8_t)base, offset};
}

/* The instructions whose first operand is the register that they describe. */
static bool run_register_instruction(struct machine *machine, uint8_t opcode)
{
    uint64_t number = reader_varint(&machine->code);
    switch (opcode) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        set_saved(machine, number, CFI_AT_CFA, read_factored(machine, opcode == DW_CFA_offset_extended_sf));
        return true;
    case DW_CFA_GNU_negative_offset_extended:
        set_saved(machine, number, CFI_AT_CFA, factored(machine, -reader_varint(&machine->code)));
        return true;
    case DW_CFA_restore_extended:
        restore_saved(machine, number);
        return true;
    case DW_CFA_undefined:
    case DW_CFA_same_value:
        set_saved(machine, number, opcode == DW_CFA_undefined ? CFI_UNDEFINED : CFI_UNCHANGED, 0);
        return true;
    case DW_CFA_register:
        set_saved(machine, number, CFI_IN_REGISTER, (int64_t)reader_varint(&machine->code));
        return true;
    case DW_CFA_expression:
        save_by_expression(machine, number);
        return true;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        set_saved(machine, number, CFI_ELSEWHERE, read_factored(machine, opcode == DW_CFA_val_offset_sf));
        return true;
    case DW_CFA_val_expression:
        read_block(&machine->code);
        set_saved(machine, number, CFI_ELSEWHERE, 0);
        return true;
    default:
        return false;
    }
}

static void set_cfa_register(struct cfi_state *state, uint64_t number)
{
    state->cfa_kind = UNWIND_REGISTER;
    state->cfa_register = number;
    state->cfa_offset = state->plain_offset;
}

static void set_cfa_offset(struct machine *machine, bool is_factored)
{
    struct cfi_state *state = &machine->state;
    state->plain_offset = is_factored ? read_factored(machine, true) : (int64_t)reader_varint(&machine->code);
    if (state->cfa_kind == UNWIND_REGISTER)
        state->cfa_offset = state->plain_offset;
}

static bool run_extended_instruction(struct machine *machine, uint8_t opcode)
{
    struct cfi_state *state = &machine->state;
    switch (opcode) {
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: /* the walker strips every return address of its signature */
        return true;
    case DW_CFA_GNU_args_size:
        reader_varint(&machine->code);
        return true;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
        set_cfa_register(state, reader_varint(&machine->code));
        set_cfa_offset(machine, opcode == DW_CFA_def_cfa_sf);
        return true;
    case DW_CFA_def_cfa_register:
        set_cfa_register(state, reader_varint(&machine->code));
        return true;
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
        set_cfa_offset(machine, opcode == DW_CFA_def_cfa_offset_sf);
        return true;
    case DW_CFA_def_cfa_expression:
        state->cfa_kind = read_cfa_expression(read_block(&machine->code), state);
        return true;
    case DW_CFA_remember_state:
        if (machine->remembered_count == MAX_REMEMBERED_STATES)
            return false;
        machine->remembered[machine->remembered_count++] = *state;
        return true;
    case DW_CFA_restore_state:
        if (machine->remembered_count == 0)
            return false;
        *state = machine->remembered[--machine->remembered_count];
        return true;
    default:
        return run_register_instruction(machine, opcode);
    }
}

/* Runs one instruction, and says by how many units of code it advances. */
static bool step(struct machine *machine, uint64_t *advance)
{
    uint8_t opcode = reader_u8(&machine->code);
    uint8_t operand = opcode & OPERAND_MASK;
    *advance = 0;
    if (opcode - operand == DW_CFA_advance_loc)
        *advance = operand;
    else if (opcode - operand == DW_CFA_offset)
        set_saved(machine, operand, CFI_AT_CFA, read_factored(machine, false));
    else if (opcode - operand == DW_CFA_restore)
        restore_saved(machine, operand);
    else if (opcode >= DW_CFA_advance_loc1 && opcode <= DW_CFA_advance_loc4)
        *advance = reader_le(&machine->code, (size_t)1 << (opcode - DW_CFA_advance_loc1));
    else if (!run_extended_instruction(machine, opcode))
        return false;
    return !machine->code.failed;
}

static bool is_kernel_signal_frame(const struct cfi_common *common, const struct cfi_state *state)
{
    return common->is_signal_frame &&
           (common->machine == EM_AARCH64 ||
            (state->cfa_kind == UNWIND_DEREFERENCE && state->cfa_offset == X86_64_SIGNAL_SP_OFFSET));
}

static int64_t offset_from_cfa(struct cfi_saved saved)
{
    return saved.location == CFI_AT_CFA ? saved.value : 0;
}

/* The register that holds the return address, or -1. */
static int64_t return_address_register(const struct cfi_common *common, struct cfi_saved saved)
{
    if (saved.location == CFI_UNCHANGED && common->machine == EM_AARCH64)
        saved = (struct cfi_saved){.location = CFI_IN_REGISTER, .value = (int64_t)common->return_register};
    return saved.location == CFI_IN_REGISTER && saved.value >= 0 && saved.value < ARM64_SP ? saved.value : -1;
}

static void describe_frame_pointer(struct unwind_rule *rule, uint16_t machine, struct cfi_saved fp)
{
    if (fp.location == CFI_UNCHANGED)
        return;
    bool fits = fp.value >= INT32_MIN && fp.value <= INT32_MAX;
    rule->fp_offset = (int32_t)fp.value;
    if (fits && fp.location == CFI_AT_CFA)
        return;
    if (fits && fp.location == CFI_AT_REGISTER && fp.base == frame_pointer_of(machine)) {
        rule->flags |= UNWIND_FP_FROM_FP;
    } else if (fits && fp.location == CFI_AT_REGISTER && fp.base == stack_pointer_of(machine)) {
        rule->flags |= UNWIND_FP_FROM_SP;
    } else {
        rule->flags |= UNWIND_FP_IN_REGISTER;
        if (fp.location != CFI_IN_REGISTER || fp.value < 0 || fp.value > ARM64_SP)
            rule->fp_offset = UNWIND_NO_REGISTER;
    }
}

/* A rule has one origin for all their slots, which the first of them decides. */
static void describe_preserved(struct unwind_rule *rule, const struct cfi_state *state)
{
    const struct cfi_saved *first = NULL;
    for (unsigned i = 0; i < UNWIND_PRESERVED_REGISTERS; i++) {
        const struct cfi_saved *saved = &state->saved[i];
        if (saved->location == CFI_UNCHANGED)
            continue;
        if (!first && (saved->location == CFI_AT_CFA || saved->location == CFI_AT_REGISTER))
            first = saved;
        if (first && saved->location == first->location && saved->base == first->base)
            rule_save_register(rule, i, saved->value);
        else
            rule->lost |= 1U << i;
    }
    if (first && first->location == CFI_AT_REGISTER) {
        rule->flags |= UNWIND_SAVED_FROM_BASE;
        rule->saved_base = first->base;
    }
}

/* longjmp calls its buffer the frame, and has the stack pointer that it will go on with in a register. */
static struct unwind_rule rule_of_jump(uint16_t machine, const struct cfi_state *state, int64_t ra_register)
{
    struct cfi_saved sp = state->saved[CFI_STACK_POINTER];
    struct cfi_saved fp = state->saved[CFI_FRAME_POINTER];
    if (sp.location != CFI_IN_REGISTER || sp.value < 0 || sp.value > ARM64_SP || ra_register < 0 ||
        fp.location != CFI_IN_REGISTER)
        return (struct unwind_rule){.kind = UNWIND_UNSUPPORTED};
    struct unwind_rule rule = {.kind = UNWIND_REGISTER,
                               .cfa_register = (uint8_t)sp.value,
                               .ra_offset = (int32_t)ra_register,
                               .flags = UNWIND_RA_IN_REGISTER,
                               .lost = (1U << UNWIND_PRESERVED_REGISTERS) - 1};
    describe_frame_pointer(&rule, machine, fp);
    return rule;
}

static struct unwind_rule rule_of(const struct cfi_common *common, const struct cfi_state *state)
{
    struct cfi_saved ra = state->saved[CFI_RETURN_ADDRESS];
    if (is_kernel_signal_frame(common, state))
        return (struct unwind_rule){.kind = UNWIND_SIGNAL};
    if (ra.location == CFI_UNDEFINED)
        return (struct unwind_rule){.kind = UNWIND_OUTERMOST};
    int64_t ra_register = return_address_register(common, ra);
    if (state->saved[CFI_STACK_POINTER].location != CFI_UNCHANGED)
        return rule_of_jump(common->machine, state, ra_register);
    if (state->cfa_kind == UNWIND_UNSUPPORTED || (offset_from_cfa(ra) == 0 && ra_register < 0))
        return (struct unwind_rule){.kind = UNWIND_UNSUPPORTED};

    struct unwind_rule rule = rule_from_layout(&(struct frame_layout){.cfa_register = state->cfa_register,
                                                                      .cfa_offset = state->cfa_offset,
                                                                      .ra_offset = offset_from_cfa(ra)});
    if (rule.kind == UNWIND_UNSUPPORTED)
        return rule;
    if (state->cfa_kind != UNWIND_REGISTER) {
        rule.kind = (uint8_t)state->cfa_kind;
        rule.addend = (int32_t)state->cfa_addend;
    }
    if (state->cfa_kind == UNWIND_INDEXED)
        rule.index_register = state->cfa_index_register;
    if (ra_register >= 0)
        rule.ra_offset = (int32_t)ra_register;
    describe_frame_pointer(&rule, common->machine, state->saved[CFI_FRAME_POINTER]);
    describe_preserved(&rule, state);
    return rule;
}

/* The stack of remembered states is left as it is: clearing it would cost more than running the program. */
static void start_machine(struct machine *machine, const struct cfi_common *common, struct reader code)
{
    machine->common = common;
    machine->code = code;
    machine->state = common->initial;
    machine->remembered_count = 0;
}

bool cfi_run_initial(struct cfi_common *common, struct reader instructions)
{
    common->initial = (struct cfi_state){.cfa_kind = UNWIND_UNSUPPORTED};
    struct machine machine;
    start_machine(&machine, common, instructions);
    uint64_t advance = 0;
    while (reader_left(&machine.code) > 0)
        if (!step(&machine, &advance))
            return false;
    common->initial = machine.state;
    return !machine.code.failed;
}

/* Assembly often has only the directives that open and close a description, which then says that the function
 * never moves the stack pointer. Its first instructions tell when that is false. */
static bool is_forgotten_description(const struct elf_image *image, struct reader instructions,
                                     uint64_t start, uint64_t end)
{
    uint8_t code[OPENING_BYTES];
    while (reader_left(&instructions) > 0)
        if (reader_u8(&instructions) != DW_CFA_nop)
            return false;
    return end - start >= MIN_DOUBTED_BYTES && elf_image_read_address(image, start, code, sizeof(code)) &&
           code_flow_opens_frame(image->machine, reader_over(code, sizeof(code)));
}

bool cfi_run(const struct cfi_common *common, struct reader instructions, uint64_t start, uint64_t end,
             struct row_list *rows)
{
    if (!common->is_signal_frame && common->initial.cfa_offset <= 8 &&
        common->initial.saved[CFI_RETURN_ADDRESS].location != CFI_UNDEFINED &&
        is_forgotten_description(rows->image, instructions, start, end))
        return true;
    struct machine machine;
    start_machine(&machine, common, instructions);
    uint64_t at = start;
    while (at < end && reader_left(&machine.code) > 0) {
        uint64_t advance = 0;
        if (!step(&machine, &advance)) {
            row_list_add(rows, at, end, (struct unwind_rule){.kind = UNWIND_UNSUPPORTED});
            return false;
        }
        if (advance > 0) {
            uint64_t next = at + MIN(advance * common->code_alignment, end - at);
            row_list_add(rows, at, next, rule_of(common, &machine.state));
            at = next;
        }
    }
    /* A thread within the system call that ends a signal trampoline is just past the trampoline's end. */
    struct unwind_rule last = rule_of(common, &machine.state);
    row_list_add(rows, at, end + (last.kind == UNWIND_SIGNAL), last);
    return true;
}
