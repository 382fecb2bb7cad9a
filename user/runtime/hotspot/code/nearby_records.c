#include "runtime/hotspot/code/nearby_records.h"

#include "object/decode/instruction.h"

enum {
    /* The code for a failed check saves what is in registers, and calls the JVM. */
    LONGEST_FAILURE_INSTRUCTIONS = 64,
};

enum mark {
    FALLS_THROUGH = 1 << 0, /* an instruction starts here, and goes on to the next */
    REACHED_FORWARD = 1 << 1,
    REACHED_BACKWARD = 1 << 2,
    IS_AFTER = 1 << 3,
    FOLLOWS_CALL = 1 << 4,
};

#define NOWHERE SIZE_MAX

struct jump {
    uint32_t from, to;
};

struct search {
    const uint8_t *code;
    const bool *has_record;
    size_t size;
    uint8_t *marks;
    GArray *jumps;
    GArray *pending; /* of struct jump: the steps that are still to be taken */
};

static struct instruction instruction_at(const struct search *search, size_t place)
{
    return instruction_skim(HOST_MACHINE, reader_over(search->code + place, search->size - place));
}

/* Where decoding fails or strays, the next record sets it right. */
static void list_instructions(struct search *search)
{
    for (size_t place = 0; place < search->size;) {
        struct instruction instruction = instruction_at(search, place);
        if (instruction_runs_on(&instruction))
            search->marks[place] |= FALLS_THROUGH;
        if (instruction_is_call(&instruction) && place + instruction.length < search->size)
            search->marks[place + instruction.length] |= FOLLOWS_CALL;
        if (instruction_jumps(&instruction))
            g_array_append_val(search->jumps, ((struct jump){place, place + instruction.target}));
        size_t end = instruction.kind == INSTRUCTION_UNKNOWN ? search->size : place + instruction.length;
        while (++place < end && !search->has_record[place])
            continue;
    }
}

/* Where the instruction's record is. A call's is at the next instruction, which other code may jump to. */
static size_t record_of(const struct search *search, size_t place, const struct instruction *instruction)
{
    bool calls = instruction_is_call(instruction);
    size_t at = calls ? place + instruction->length : place;
    bool is_own = at < search->size && (calls || !(search->marks[at] & FOLLOWS_CALL));
    return is_own && search->has_record[at] ? at : NOWHERE;
}

/* The record to which the code from this place runs with no choice on the way. */
static size_t straight_record(const struct search *search, size_t place)
{
    for (int i = 0; i < LONGEST_FAILURE_INSTRUCTIONS && place < search->size; i++) {
        struct instruction instruction = instruction_at(search, place);
        size_t record = record_of(search, place, &instruction);
        if (record != NOWHERE || instruction_jumps(&instruction) == instruction_runs_on(&instruction))
            return record;
        place += instruction_jumps(&instruction) ? (size_t)instruction.target : instruction.length;
    }
    return NOWHERE;
}

static bool add_place(struct places *places, size_t place)
{
    for (size_t i = 0; i < places->count; i++) {
        if (places->at[i] == place)
            return true;
    }
    if (places->count == MAX_NEARBY_RECORDS)
        return false;
    places->at[places->count++] = (uint32_t)place;
    return true;
}

static void push(struct search *search, size_t from, size_t to)
{
    if (to < search->size)
        g_array_append_val(search->pending, ((struct jump){from, to}));
}

static struct jump pop(struct search *search)
{
    struct jump step = g_array_index(search->pending, struct jump, search->pending->len - 1);
    g_array_set_size(search->pending, search->pending->len - 1);
    return step;
}

static bool note_after(struct search *search, size_t record, struct places *after)
{
    if (record == NOWHERE)
        return false;
    search->marks[record] |= IS_AFTER;
    add_place(after, record);
    return true;
}

static void search_forward(struct search *search, size_t start, struct places *after)
{
    for (push(search, start, start); search->pending->len;) {
        size_t place = pop(search).to;
        if (search->marks[place] & REACHED_FORWARD)
            continue;
        search->marks[place] |= REACHED_FORWARD;
        struct instruction instruction = instruction_at(search, place);
        if (note_after(search, record_of(search, place, &instruction), after))
            continue;
        size_t next = place + instruction.length, target = place + (size_t)instruction.target;
        if (instruction.kind == INSTRUCTION_BRANCH) {
            bool is_check = note_after(search, straight_record(search, target), after);
            if (note_after(search, straight_record(search, next), after) || is_check)
                continue;
        }
        if (instruction_runs_on(&instruction))
            push(search, place, next);
        if (instruction_jumps(&instruction))
            push(search, place, target);
    }
}

/* False if nothing is known to lead to the place: it is an entry, or a handler of exceptions. */
static bool push_ways_to(struct search *search, size_t place)
{
    guint before = search->pending->len;
    for (size_t length = 1; length <= MIN(place, INSTRUCTION_MAX_BYTES); length++) {
        if (search->marks[place - length] & FALLS_THROUGH &&
            instruction_at(search, place - length).length == length)
            push(search, place - length, place);
    }
    for (guint i = 0; i < search->jumps->len; i++) {
        struct jump jump = g_array_index(search->jumps, struct jump, i);
        if (jump.to == place)
            push(search, jump.from, place);
    }
    return search->pending->len > before;
}

/* The record that this step passes, or the one that a check there would have failed to. */
static size_t record_passed(const struct search *search, struct jump step)
{
    struct instruction instruction = instruction_at(search, step.from);
    size_t next = step.from + instruction.length, record = NOWHERE;
    if (instruction.kind == INSTRUCTION_BRANCH)
        record = straight_record(search, step.to == next ? step.from + (size_t)instruction.target : next);
    /* A branch around the place is no check: it only gets sooner to what comes after. */
    if (record != NOWHERE && search->marks[record] & IS_AFTER &&
        !(search->marks[step.from] & REACHED_FORWARD))
        record = NOWHERE;
    return record == NOWHERE ? record_of(search, step.from, &instruction) : record;
}

static bool search_backward(struct search *search, size_t start, struct places *before)
{
    enum {
        MOST_STEPS = 2048
    };
    bool is_known = push_ways_to(search, start);
    for (int steps = 0; is_known && search->pending->len; steps++) {
        struct jump step = pop(search);
        size_t record = record_passed(search, step);
        if (record != NOWHERE) {
            is_known = add_place(before, record);
        } else if (!(search->marks[step.from] & REACHED_BACKWARD)) {
            search->marks[step.from] |= REACHED_BACKWARD;
            is_known = steps < MOST_STEPS && push_ways_to(search, step.from);
        }
    }
    return is_known && before->count;
}

bool nearby_records_find(const uint8_t *code, const bool *has_record, size_t size, size_t place,
                         struct nearby_records *nearby_records)
{
    *nearby_records = (struct nearby_records){0};
    if (place >= size)
        return false;
    g_autofree uint8_t *marks = g_malloc0(size);
    g_autoptr(GArray) jumps = g_array_new(false, false, sizeof(struct jump));
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(struct jump));
    struct search search = {code, has_record, size, marks, jumps, pending};
    list_instructions(&search);
    search_forward(&search, place, &nearby_records->after);
    return search_backward(&search, place, &nearby_records->before);
}
