#include "runtime/go/census.h"

#include <stdlib.h>

#include "include/stack_word.h"

enum {
    BLOCK_SLOTS = 1024,
    MAX_BLOCKS = 128, /* of a longer list, every nth block is read */
    MAX_SLOTS = 1 << 28,
    MAX_SPAN_BYTES = 64 << 10,
    MAX_GAP_BYTES = 4096, /* so no page is touched that holds no record */
    KINDS = 255,
    NO_KIND = KINDS,
    SHARED_CHOICES = 256, /* by the kinds' sizes; and a kind that gets none of them has one more */
};

/* Its members are cut into runs, and one of each run is chosen at random. */
struct kind {
    uint64_t key;
    uint32_t count;
    uint32_t runs_left;
    uint32_t passed;
    uint32_t run_end, run_size, chosen;
};

struct census {
    struct go_process *process;
    uint64_t list, length;
    uint64_t first_block, block_stride;
    uint64_t known_id, newest_id;
    uint64_t total;
    struct kind kinds[KINDS];
    uint8_t slot_kinds[MAX_BLOCKS][BLOCK_SLOTS];
    uint8_t span[MAX_SPAN_BYTES];
};

struct slot {
    uint64_t address;
    size_t number;
};

static uint8_t find_kind(struct census *census, uint64_t key)
{
    size_t place = key % KINDS;
    for (size_t i = 0; i < KINDS && census->kinds[place].count && census->kinds[place].key != key; i++)
        place = (place + 1) % KINDS;
    if (!census->kinds[place].count++)
        census->kinds[place].key = key;
    census->total++;
    return (uint8_t)place;
}

/* A short-lived goroutine may end before its stack is read, and another begin. So that the two make up for
 * each other, the records that have been in use since the last census are a kind too. */
static uint8_t count_record(struct census *census, const struct go_record *record)
{
    bool is_alive = go_record_state(record) != NULL;
    census->newest_id = MAX(census->newest_id, record->id);
    if (!is_alive)
        return census->known_id && record->id > census->known_id ? find_kind(census, 0) : NO_KIND;
    uint64_t key = hash_word(record->start_pc, record->status);
    if (record->status != GO_RUNNING)
        key = hash_word(hash_word(key, record->pc),
                        (record->stack_high - record->sp) << 8 | record->wait_reason);
    return find_kind(census, key);
}

static int compare_addresses(const void *first, const void *second)
{
    uint64_t a = ((const struct slot *)first)->address, b = ((const struct slot *)second)->address;
    return (a > b) - (a < b);
}

/* How many of these, which are in order, are read together. */
static size_t count_neighbours(const struct slot *slots, size_t most)
{
    size_t count = 1;
    while (count < most && slots[count].address - slots[count - 1].address <= MAX_GAP_BYTES &&
           slots[count].address - slots[0].address <= MAX_SPAN_BYTES - GO_RECORD_BYTES)
        count++;
    return count;
}

/* Returns how many it has; 0 after the last, and -1 if it cannot be read. */
static ssize_t read_block(const struct census *census, size_t block, uint64_t addresses[BLOCK_SLOTS])
{
    uint64_t first = (census->first_block + block * census->block_stride) * BLOCK_SLOTS;
    if (block == MAX_BLOCKS || first >= census->length)
        return 0;
    size_t count = MIN(census->length - first, BLOCK_SLOTS);
    errno = E2BIG;
    if (go_process_is_too_dear(census->process))
        return -1;
    return go_process_read(census->process, census->list + first * 8, addresses, count * 8) ? (ssize_t)count
                                                                                            : -1;
}

static void count_block(struct census *census, const uint64_t *addresses, size_t count, uint8_t *kinds)
{
    struct slot slots[BLOCK_SLOTS];
    for (size_t i = 0; i < count; i++)
        slots[i] = (struct slot){addresses[i], i};
    qsort(slots, count, sizeof(*slots), compare_addresses);
    memset(kinds, NO_KIND, count);
    for (size_t first = 0, taken; first < count; first += taken) {
        taken = count_neighbours(slots + first, count - first);
        uint64_t start = slots[first].address;
        if (!go_process_read(census->process, start, census->span,
                             slots[first + taken - 1].address - start + GO_RECORD_BYTES))
            continue;
        for (const struct slot *slot = slots + first; slot < slots + first + taken; slot++) {
            struct go_record record =
                go_record_parse(census->process->program.release, census->span + (slot->address - start));
            kinds[slot->number] = count_record(census, &record);
        }
    }
}

/* The weight of the kind's next member, or 0 if it is passed over. */
static uint64_t weigh_member(struct kind *kind)
{
    if (kind->passed == kind->run_end) {
        kind->run_size = (kind->count - kind->passed) / kind->runs_left--;
        kind->run_end += kind->run_size;
        kind->chosen = kind->passed + (uint32_t)g_random_int_range(0, (int32_t)kind->run_size);
    }
    return kind->passed++ == kind->chosen ? kind->run_size : 0;
}

static bool choose(struct census *census, GArray *choices)
{
    for (struct kind *kind = census->kinds; kind < census->kinds + KINDS; kind++) {
        if (kind->count)
            kind->runs_left = CLAMP((uint64_t)SHARED_CHOICES * kind->count / census->total, 1, kind->count);
    }
    uint64_t addresses[BLOCK_SLOTS];
    ssize_t count;
    for (size_t block = 0; (count = read_block(census, block, addresses)) > 0; block++) {
        for (ssize_t i = 0; i < count; i++) {
            uint8_t kind = census->slot_kinds[block][i];
            uint64_t weight = kind == NO_KIND ? 0 : weigh_member(&census->kinds[kind]);
            if (weight)
                g_array_append_vals(choices, &(struct go_choice){addresses[i], weight * census->block_stride},
                                    1);
        }
    }
    return count == 0;
}

/* A list that has been outgrown may be freed, so one that is no longer the runtime's is not believed. */
static bool is_still_the_list(const struct census *census)
{
    uint64_t list;
    struct go_process *process = census->process;
    if (!go_process_read(process, process->bias + process->program.goroutines, &list, sizeof(list)))
        return false;
    errno = EAGAIN;
    return list == census->list;
}

bool go_census_take(struct go_process *process, uint64_t *newest_id, GArray *choices)
{
    uint64_t slice[2], addresses[BLOCK_SLOTS];
    if (!go_process_read(process, process->bias + process->program.goroutines, slice, sizeof(slice)))
        return false;
    g_autofree struct census *census = g_malloc(sizeof(*census));
    memset(census, 0, offsetof(struct census, slot_kinds));
    census->process = process;
    census->list = slice[0];
    census->length = slice[0] ? MIN(slice[1], MAX_SLOTS) : 0;
    census->block_stride = census->length / ((uint64_t)MAX_BLOCKS * BLOCK_SLOTS + 1) + 1;
    census->first_block = (uint64_t)g_random_int_range(0, (int32_t)census->block_stride);
    census->known_id = *newest_id;
    ssize_t count;
    for (size_t block = 0; (count = read_block(census, block, addresses)) > 0; block++)
        count_block(census, addresses, (size_t)count, census->slot_kinds[block]);
    *newest_id = MAX(*newest_id, census->newest_id);
    return count == 0 && choose(census, choices) && is_still_the_list(census);
}
