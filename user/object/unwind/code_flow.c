/* Nothing says where functions start, so each instruction that no other runs on into is tried as a start. The
 * guess is proved by a return with the stack as it was, or by calls that find the stack aligned. Code that
 * fails as a start is tried as a target of the last jump through a table. */
#include "object/unwind/code_flow.h"

#include "object/unwind/frame_state.h"

#define CODE_ALIGNMENT 16
/* Failed tries cover the same code again, and forged code could make each of them long. So decoding is
 * limited to one instruction for each byte, and more for small code. */
#define SMALL_CODE_BYTES ((size_t)32 << 10)
#define SPARE_STEPS_PER_BYTE 8
#define MAX_PENDING_PATHS 4096
#define MAX_GLANCE_STEPS 48

/* An instruction that was reached. */
struct site {
    uint32_t function;
    uint16_t rule; /* in flow.rules */
    uint8_t length;
    bool is_settled; /* by an earlier try */
};

struct function {
    bool is_proved;
    uint32_t lost; /* the caller's registers that it overwrites unsaved, on any path */
};

struct path {
    size_t offset;
    bool follows_call;
    bool follows_system_call; /* with no call in between */
    struct frame_state state;
};

/* What one try has seen. */
struct attempt {
    uint32_t function;
    uint32_t lost;
    bool returns;
    bool rejoins; /* code that an earlier try of the same function reached */
    bool has_aligned_call;
    bool has_misaligned_call;
    bool has_table_jump;
    struct frame_state at_table_jump;
};

struct flow {
    uint16_t machine;
    uint64_t address;
    struct reader code;
    struct site *sites; /* one for each byte */
    struct interner *rules;
    GArray *functions; /* struct function */
    GArray *pending;   /* struct path: those that follow a call come first, and so are taken last */
    GArray *visited;   /* size_t: the sites of the present try */
    size_t steps_left;
    /* The last try that jumped through a table from within a frame. */
    struct attempt dispatcher;
};

static struct instruction decode(struct flow *flow, size_t offset)
{
    offset = flow->steps_left > 0 ? MIN(offset, flow->code.size) : flow->code.size;
    flow->steps_left -= flow->steps_left > 0;
    return instruction_decode(flow->machine, reader_over(flow->code.data + offset, flow->code.size - offset));
}

static struct function *function_of(const struct flow *flow, uint32_t number)
{
    return &g_array_index(flow->functions, struct function, number);
}

static bool is_aligned_for_call(const struct frame_state *state)
{
    int32_t growth = 0;
    return !frame_state_growth(state, &growth) ||
           (growth > 0 && growth % 16 == (state->machine == EM_X86_64 ? 8 : 0));
}

/* A call that never returns may be a function's last instruction. What follows is then a function by its own
 * evidence: it returns or jumps away at once, or builds a frame that is not just the arguments of a call. */
static bool starts_function(struct flow *flow, size_t offset)
{
    struct frame_state state = frame_state_at_entry(flow->machine);
    int32_t growth = 0;
    for (size_t step = 0; step < MAX_GLANCE_STEPS; step++) {
        struct instruction instruction = decode(flow, offset);
        if (instruction.kind == INSTRUCTION_RETURN)
            return frame_state_is_unwound(&state);
        if (instruction_is_call(&instruction))
            return is_aligned_for_call(&state);
        if (instruction.kind != INSTRUCTION_JUMP && !instruction_runs_on(&instruction))
            break;
        frame_state_run(&state, &instruction);
        if (!frame_state_growth(&state, &growth) || growth < 0)
            return false;
        offset += instruction.kind == INSTRUCTION_JUMP ? (size_t)instruction.target : instruction.length;
        if (offset >= flow->code.size)
            return frame_state_is_unwound(&state);
    }
    return growth > 0;
}

/* As musl's __stack_chk_fail does. */
static bool traps_at_once(struct flow *flow, size_t offset)
{
    struct instruction first = decode(flow, offset);
    return first.kind == INSTRUCTION_TRAP ||
           (first.kind == INSTRUCTION_PLAIN && decode(flow, offset + first.length).kind == INSTRUCTION_TRAP);
}

/* The child's side of clone calls the thread's function, and then can only make the system call that ends the
 * thread. Returns where that code ends, or 0. */
static size_t end_of_thread_start(struct flow *flow, size_t offset)
{
    bool has_called = false;
    for (size_t step = 0; step < MAX_GLANCE_STEPS / 2; step++) {
        struct instruction instruction = decode(flow, offset);
        offset += instruction.length;
        if (instruction.kind == INSTRUCTION_SYSTEM_CALL)
            return has_called ? offset : 0;
        if (instruction.kind != INSTRUCTION_PLAIN && instruction.kind != INSTRUCTION_INDIRECT_CALL)
            return 0;
        has_called |= instruction.kind == INSTRUCTION_INDIRECT_CALL;
    }
    return 0;
}

static bool visit(struct flow *flow, const struct attempt *attempt, size_t offset, size_t length,
                  const struct unwind_rule *rule)
{
    uint32_t number = interner_add(flow->rules, rule, sizeof(*rule));
    flow->sites[offset] = (struct site){attempt->function, (uint16_t)number, (uint8_t)length, false};
    g_array_append_val(flow->visited, offset);
    return number <= UINT16_MAX;
}

static bool visit_thread_start(struct flow *flow, const struct attempt *attempt, size_t offset)
{
    size_t end = end_of_thread_start(flow, offset);
    for (size_t length = 0; offset < end && !flow->sites[offset].length; offset += length) {
        length = decode(flow, offset).length;
        if (!visit(flow, attempt, offset, length, &(struct unwind_rule){.kind = UNWIND_OUTERMOST}))
            return false;
    }
    return end != 0;
}

/* Paths may differ in which preserved registers they have saved by now. */
static bool is_same_frame(const struct unwind_rule *a, const struct unwind_rule *b)
{
    return a->kind == b->kind && a->cfa_register == b->cfa_register && a->cfa_offset == b->cfa_offset &&
           a->addend == b->addend && a->ra_offset == b->ra_offset && a->fp_offset == b->fp_offset;
}

static bool join(struct flow *flow, struct attempt *attempt, const struct path *path,
                 const struct unwind_rule *rule)
{
    const struct site *site = &flow->sites[path->offset];
    if (!is_same_frame(rule, interner_get(flow->rules, site->rule, NULL)))
        return path->follows_call;
    attempt->returns |= site->is_settled && function_of(flow, site->function)->is_proved;
    attempt->rejoins |= site->is_settled && site->function == attempt->function;
    return true;
}

/* A jump to other code with no frame left is a tail call. With one, it goes to the function's cold part. */
static bool branch(struct flow *flow, struct attempt *attempt, struct path path, int64_t distance)
{
    path.offset += (size_t)distance;
    if (path.offset >= flow->code.size) {
        attempt->returns |= frame_state_is_unwound(&path.state);
        return true;
    }
    g_array_append_val(flow->pending, path);
    return flow->pending->len < MAX_PENDING_PATHS;
}

static void pass_call(struct flow *flow, struct attempt *attempt, struct path path,
                      const struct instruction *call)
{
    bool is_aligned = is_aligned_for_call(&path.state);
    attempt->has_aligned_call |= is_aligned;
    attempt->has_misaligned_call |= !is_aligned;
    path.follows_call = true;
    path.follows_system_call = false;
    if (call->kind == INSTRUCTION_CALL &&
        traps_at_once(flow, path.offset - call->length + (size_t)call->target))
        return;
    if (frame_state_is_unwound(&path.state) || !starts_function(flow, path.offset))
        g_array_prepend_val(flow->pending, path);
}

static bool end_path(struct flow *flow, struct attempt *attempt, struct path *path,
                     const struct instruction *last)
{
    bool is_unwound = frame_state_is_unwound(&path->state);
    if (last->kind == INSTRUCTION_JUMP)
        return branch(flow, attempt, *path, last->target);
    if (last->kind == INSTRUCTION_INDIRECT_JUMP && !is_unwound) {
        attempt->has_table_jump = true;
        attempt->at_table_jump = path->state;
    }
    attempt->returns |= last->kind == INSTRUCTION_RETURN;
    return last->kind == INSTRUCTION_RETURN ? is_unwound : last->kind != INSTRUCTION_UNKNOWN;
}

/* Follows a path up to its end or its next call. False if the code cannot be a function. */
static bool follow_path(struct flow *flow, struct attempt *attempt, struct path path)
{
    for (bool follows_branch = true; path.offset < flow->code.size;) {
        if (follows_branch && path.follows_system_call && visit_thread_start(flow, attempt, path.offset))
            return true;
        struct unwind_rule rule = frame_state_rule(&path.state);
        if (flow->sites[path.offset].length)
            return join(flow, attempt, &path, &rule);
        struct instruction instruction = decode(flow, path.offset);
        if (rule.kind == UNWIND_UNSUPPORTED || !visit(flow, attempt, path.offset, instruction.length, &rule))
            return false;
        frame_state_run(&path.state, &instruction);
        attempt->lost |= frame_state_lost(&path.state);
        path.follows_call &= instruction.kind == INSTRUCTION_PADDING;
        path.follows_system_call |= instruction.kind == INSTRUCTION_SYSTEM_CALL;
        follows_branch = instruction.kind == INSTRUCTION_BRANCH;
        if (!instruction_runs_on(&instruction))
            return end_path(flow, attempt, &path, &instruction);
        if (follows_branch && !branch(flow, attempt, path, instruction.target))
            return false;
        path.offset += instruction.length;
        if (instruction_is_call(&instruction)) {
            pass_call(flow, attempt, path, &instruction);
            return flow->pending->len < MAX_PENDING_PATHS;
        }
    }
    return path.follows_call;
}

static void forget_attempt(struct flow *flow)
{
    for (guint i = 0; i < flow->visited->len; i++)
        flow->sites[g_array_index(flow->visited, size_t, i)].length = 0;
}

static bool follow_from(struct flow *flow, struct attempt *attempt, size_t offset, struct frame_state state)
{
    g_array_set_size(flow->visited, 0);
    g_array_set_size(flow->pending, 0);
    g_array_append_vals(flow->pending, &(struct path){.offset = offset, .state = state}, 1);
    while (flow->pending->len > 0) {
        struct path path = g_array_index(flow->pending, struct path, flow->pending->len - 1);
        g_array_set_size(flow->pending, flow->pending->len - 1);
        if (!follow_path(flow, attempt, path)) {
            forget_attempt(flow);
            return false;
        }
    }
    return true;
}

static void keep_attempt(struct flow *flow, const struct attempt *attempt, bool is_proved)
{
    for (guint i = 0; i < flow->visited->len; i++)
        flow->sites[g_array_index(flow->visited, size_t, i)].is_settled = true;
    function_of(flow, attempt->function)->is_proved |= is_proved;
    function_of(flow, attempt->function)->lost |= attempt->lost;
    if (attempt->has_table_jump)
        flow->dispatcher = *attempt;
}

static void try_as_table_target(struct flow *flow, size_t offset)
{
    struct attempt attempt = {.function = flow->dispatcher.function};
    if (!flow->dispatcher.has_table_jump ||
        !follow_from(flow, &attempt, offset, flow->dispatcher.at_table_jump))
        return;
    if (attempt.returns || attempt.rejoins)
        keep_attempt(flow, &attempt, attempt.returns);
    else
        forget_attempt(flow);
}

static void try_start(struct flow *flow, size_t offset)
{
    struct attempt attempt = {.function = flow->functions->len};
    g_array_set_size(flow->functions, attempt.function + 1);
    if (!follow_from(flow, &attempt, offset, frame_state_at_entry(flow->machine))) {
        try_as_table_target(flow, offset);
        return;
    }
    bool is_proved = attempt.returns || (attempt.has_aligned_call && !attempt.has_misaligned_call);
    if (is_proved || attempt.has_table_jump)
        keep_attempt(flow, &attempt, is_proved);
    else
        forget_attempt(flow);
}

static void find_functions(struct flow *flow)
{
    bool may_start = true;
    for (size_t offset = 0; offset < flow->code.size && flow->steps_left > 0;) {
        /* The last instruction that was reached has said itself whether the next one is. */
        if (flow->sites[offset].length) {
            offset += flow->sites[offset].length;
            may_start = true;
            continue;
        }
        /* Linkers fill with zeroes between the code of two files. */
        if (may_start && flow->machine == EM_X86_64 && flow->code.data[offset] == 0) {
            offset++;
            continue;
        }
        struct instruction instruction = decode(flow, offset);
        if (may_start && instruction.kind != INSTRUCTION_TRAP)
            try_start(flow, offset);
        if (flow->sites[offset].length)
            continue;
        may_start = !instruction_runs_on(&instruction) ||
                    (instruction_is_call(&instruction) && starts_function(flow, offset + instruction.length));
        offset += instruction.length;
        if (instruction.kind == INSTRUCTION_UNKNOWN)
            offset += -(flow->address + offset) % CODE_ALIGNMENT;
    }
}

static struct unwind_rule rule_at(const struct flow *flow, const struct site *site)
{
    struct unwind_rule rule = *(const struct unwind_rule *)interner_get(flow->rules, site->rule, NULL);
    for (uint32_t left = function_of(flow, site->function)->lost; left && rule.kind != UNWIND_OUTERMOST;
         left &= left - 1) {
        unsigned number = (unsigned)__builtin_ctz(left);
        uint64_t index = preserved_index_of(flow->machine, number);
        if (index != UNWIND_NOT_PRESERVED) {
            rule.lost |= 1U << index & ~rule.saved;
        } else if (number == frame_pointer_of(flow->machine) && !rule.fp_offset) {
            rule.flags |= UNWIND_FP_IN_REGISTER;
            rule.fp_offset = UNWIND_NO_REGISTER;
        }
    }
    return rule;
}

static void add_proved_rows(struct row_list *rows, const struct flow *flow)
{
    for (size_t start = 0, end = 1; start < flow->code.size; start = end++) {
        const struct site *site = &flow->sites[start];
        if (!site->length || !function_of(flow, site->function)->is_proved)
            continue;
        end = start;
        while (end < flow->code.size && flow->sites[end].length && flow->sites[end].rule == site->rule &&
               flow->sites[end].function == site->function)
            end += flow->sites[end].length;
        row_list_add(rows, flow->address + start, flow->address + end, rule_at(flow, site));
    }
}

void code_flow_add_rows(struct row_list *rows, uint64_t address, struct reader code)
{
    g_autofree struct site *sites = g_new0(struct site, code.size);
    AUTO(interner) rules = interner_create();
    g_autoptr(GArray) functions = g_array_new(FALSE, TRUE, sizeof(struct function));
    g_autoptr(GArray) pending = g_array_new(FALSE, FALSE, sizeof(struct path));
    g_autoptr(GArray) visited = g_array_new(FALSE, FALSE, sizeof(size_t));
    struct flow flow = {.machine = rows->image->machine,
                        .address = address,
                        .code = code,
                        .sites = sites,
                        .rules = rules,
                        .functions = functions,
                        .pending = pending,
                        .visited = visited,
                        .steps_left = code.size + SPARE_STEPS_PER_BYTE * MIN(code.size, SMALL_CODE_BYTES)};
    find_functions(&flow);
    add_proved_rows(rows, &flow);
}

bool code_flow_opens_frame(uint16_t machine, struct reader code)
{
    struct instruction instruction;
    do {
        instruction = instruction_decode(machine, code);
        reader_bytes(&code, instruction.length);
    } while (instruction.kind == INSTRUCTION_PLAIN &&
             !instruction_writes(&instruction, stack_pointer_of(machine)));
    return instruction.kind == INSTRUCTION_PLAIN;
}
