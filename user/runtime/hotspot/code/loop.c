#include "runtime/hotspot/code/loop.h"

#include <string.h>

#include "object/decode/instruction.h"

/* A breadth-first search along the flow of control, which stops at records. */
struct search {
    uint16_t steps[LOOP_WINDOW_BYTES]; /* instructions from the start, counting it; 0 where not reached */
    uint16_t queue[LOOP_WINDOW_BYTES];
    size_t count;
};

static struct instruction instruction_at(const struct loop_window *window, size_t place)
{
    return instruction_skim(HOST_MACHINE, reader_over(window->code + place, window->size - place));
}

static void reach(struct search *search, const struct loop_window *window, size_t place, unsigned steps)
{
    if (place >= window->size || search->steps[place])
        return;
    search->steps[place] = (uint16_t)steps;
    search->queue[search->count++] = (uint16_t)place;
}

static void explore(struct search *search, const struct loop_window *window, size_t start)
{
    memset(search->steps, 0, sizeof search->steps);
    search->count = 0;
    reach(search, window, start, 1);
    for (size_t next = 0; next < search->count; next++) {
        size_t place = search->queue[next];
        if (place != start && window->has_record[place])
            continue;
        struct instruction instruction = instruction_at(window, place);
        if (instruction_runs_on(&instruction))
            reach(search, window, place + instruction.length, search->steps[place] + 1U);
        if (instruction_jumps(&instruction))
            reach(search, window, place + (size_t)instruction.target, search->steps[place] + 1U);
    }
}

bool loop_find_poll(const struct loop_window *window, size_t place, size_t *poll)
{
    struct search out, back;
    unsigned shortest = UINT_MAX;
    explore(&out, window, place);
    for (size_t i = 0; i < out.count && out.steps[out.queue[i]] < shortest; i++) {
        size_t candidate = out.queue[i];
        if (!window->has_record[candidate] || !instruction_at(window, candidate).discards_load)
            continue;
        explore(&back, window, candidate);
        unsigned cycle = (unsigned)out.steps[candidate] + back.steps[place];
        if (back.steps[place] && cycle < shortest) {
            shortest = cycle;
            *poll = candidate;
        }
    }
    return shortest != UINT_MAX;
}
