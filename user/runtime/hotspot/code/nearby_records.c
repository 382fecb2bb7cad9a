#include "runtime/hotspot/code/nearby_records.h"

#include "runtime/hotspot/code/flow.h"

enum {
    /* The code for a failed check saves what is in registers, and calls the JVM. */
    LONGEST_FAILURE_INSTRUCTIONS = 64,
    LONGEST_INSTRUCTION_BYTES = 15,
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

static struct flow flow_at(const struct search *search, size_t place)
{
    return flow_decode(search->code + place, search->size - place);
}

/* Where decoding fails or strays, the next record sets it right. */
static void list_instructions(struct search *search)
{
    for (size_t place = 0; place < search->size;) {
        struct flow flow = flow_at(search, place);
        if (flow.falls_through)
            search->marks[place] |= FALLS_THROUGH;
        if (flow.calls && place + flow.length < search->size)
            search->marks[place + flow.length] |= FOLLOWS_CALL;
        if (flow.jumps)
            g_array_append_val(search->jumps, ((struct jump){place, place + flow.distance}));
        size_t end = flow.length ? place + flow.length : search->size;
        while (++place < end && !search->has_record[place])
            continue;
    }
}

/* Where the instruction's record is. A call's is at the next instruction, which other code may jump to. */
static size_t record_of(const struct search *search, size_t place, struct flow flow)
{
    size_t at = flow.calls ? place + flow.length : place;
    bool is_own = at < search->size && (flow.calls || !(search->marks[at] & FOLLOWS_CALL));
    return is_own && search->has_record[at] ? at : NOWHERE;
}

/* The record to which the code from this place runs with no choice on the way. */
static size_t straight_record(const struct search *search, size_t place)
{
    for (int i = 0; i < LONGEST_FAILURE_INSTRUCTIONS && place < search->size; i++) {
        struct flow flow = flow_at(search, place);
        size_t record = record_of(search, place, flow);
        if (record != NOWHERE || flow.jumps == flow.falls_through)
            return record;
        place += flow.jumps ? (size_t)flow.distance : flow.length;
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
        struct flow flow = flow_at(search, place);
        if (note_after(search, record_of(search, place, flow), after))
            continue;
        size_t next = place + flow.length, target = place + (size_t)flow.distance;
        if (flow.jumps && flow.falls_through) {
            bool is_check = note_after(search, straight_record(search, target), after);
            if (note_after(search, straight_record(search, next), after) || is_check)
                continue;
        }
        if (flow.falls_through)
            push(search, place, next);
        if (flow.jumps)
            push(search, place, target);
    }
}

/* False if nothing is known to lead to the place: it is an entry, or a handler of exceptions. */
static bool push_ways_to(struct search *search, size_t place)
{
    guint before = search->pending->len;
    for (size_t length = 1; length <= MIN(place, LONGEST_INSTRUCTION_BYTES); length++) {
        if (search->marks[place - length] & FALLS_THROUGH && flow_at(search, place - length).length == length)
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
    struct flow flow = flow_at(search, step.from);
    size_t next = step.from + flow.length, record = NOWHERE;
    if (flow.jumps && flow.falls_through)
        record = straight_record(search, step.to == next ? step.from + (size_t)flow.distance : next);
    /* A branch around the place is no check: it only gets sooner to what comes after. */
    if (record != NOWHERE && search->marks[record] & IS_AFTER &&
        !(search->marks[step.from] & REACHED_FORWARD))
        record = NOWHERE;
    return record == NOWHERE ? record_of(search, step.from, flow) : record;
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
