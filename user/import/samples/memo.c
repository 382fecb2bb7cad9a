#include "import/samples/memo.h"

#include <sys/mman.h>

#include <xxhash.h>
/* Where the library can, it then picks the processor's widest vectors. */
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

enum {
    FIRST_SLOT_COUNT = 256,
    MAX_SLOT_COUNT = 1 << 20,
    MAX_RUN_NUMBERS = 1 << 23,
    HUGE_PAGE_BYTES = 2 << 20,
    CACHE_LINE_NUMBERS = 16,
};

struct slot {
    struct memo_key key;
    uint32_t count_plus_one;
    uint32_t number; /* the number itself when there is one, else where the run begins */
};

struct memo {
    struct slot *slots; /* open addressing, a power of two */
    size_t slot_count, used;
    GArray *runs;
    struct memo_key last_key;
    bool is_unbounded;
};

/* A large table is read at random, so in small pages each look-up would miss in the TLB as well. */
static struct slot *allocate_slots(size_t count)
{
    size_t bytes = count * sizeof(struct slot);
    bool is_large = bytes >= HUGE_PAGE_BYTES;
    struct slot *slots = g_aligned_alloc(1, bytes, is_large ? HUGE_PAGE_BYTES : sizeof(void *));
    if (is_large)
        madvise(slots, bytes, MADV_HUGEPAGE);
    return memset(slots, 0, bytes);
}

struct memo *memo_create(void)
{
    struct memo *memo = g_new0(struct memo, 1);
    memo->slot_count = FIRST_SLOT_COUNT;
    memo->slots = allocate_slots(FIRST_SLOT_COUNT);
    memo->runs = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    return memo;
}

struct memo *memo_create_unbounded(void)
{
    struct memo *memo = memo_create();
    memo->is_unbounded = true;
    return memo;
}

void memo_destroy(struct memo *memo)
{
    if (!memo)
        return;
    g_array_unref(memo->runs);
    g_aligned_free(memo->slots);
    g_free(memo);
}

struct memo_key memo_key_of(struct substring text)
{
    XXH128_hash_t hash = XXH3_128bits(text.text, text.length);
    return (struct memo_key){hash.low64, hash.high64};
}

static struct slot *slot_at(const struct memo *memo, size_t at)
{
    return &memo->slots[at & (memo->slot_count - 1)];
}

static struct slot *find_slot(const struct memo *memo, struct memo_key key)
{
    for (size_t at = key.low;; at++) {
        struct slot *slot = slot_at(memo, at);
        if ((slot->key.low == key.low && slot->key.high == key.high) || !slot->count_plus_one)
            return slot;
    }
}

const uint32_t *memo_find_key(struct memo *memo, struct memo_key key, size_t *count)
{
    memo->last_key = key;
    const struct slot *slot = find_slot(memo, key);
    if (!slot->count_plus_one)
        return NULL;
    *count = slot->count_plus_one - 1;
    return *count > 1 ? &g_array_index(memo->runs, uint32_t, slot->number) : &slot->number;
}

void memo_prefetch(const struct memo *memo, struct memo_key key)
{
    __builtin_prefetch(slot_at(memo, key.low));
    __builtin_prefetch(&slot_at(memo, key.low + 1)->number);
}

void memo_prefetch_numbers(const struct memo *memo, struct memo_key key)
{
    const struct slot *slot = slot_at(memo, key.low);
    for (size_t at = key.low; slot->count_plus_one && slot->key.low != key.low;)
        slot = slot_at(memo, ++at);
    if (slot->count_plus_one <= 2)
        return;
    const uint32_t *numbers = &g_array_index(memo->runs, uint32_t, slot->number);
    for (size_t i = 0; i < slot->count_plus_one - 1; i += CACHE_LINE_NUMBERS)
        __builtin_prefetch(numbers + i);
    __builtin_prefetch(numbers + slot->count_plus_one - 2);
}

static void forget(struct memo *memo)
{
    memset(memo->slots, 0, memo->slot_count * sizeof(*memo->slots));
    g_array_set_size(memo->runs, 0);
    memo->used = 0;
}

static void grow(struct memo *memo)
{
    struct slot *old = memo->slots;
    size_t old_count = memo->slot_count;
    memo->slot_count *= 2;
    memo->slots = allocate_slots(memo->slot_count);
    for (size_t i = 0; i < old_count; i++) {
        if (old[i].count_plus_one)
            *find_slot(memo, old[i].key) = old[i];
    }
    g_aligned_free(old);
}

void memo_add(struct memo *memo, const uint32_t *numbers, size_t count)
{
    if (!memo->is_unbounded && (memo->used == MAX_SLOT_COUNT / 2 || memo->runs->len > MAX_RUN_NUMBERS))
        forget(memo);
    else if (memo->used == memo->slot_count / 2)
        grow(memo);
    memo->used++;
    *find_slot(memo, memo->last_key) =
        (struct slot){memo->last_key, (uint32_t)count + 1, count == 1 ? numbers[0] : memo->runs->len};
    if (count > 1)
        g_array_append_vals(memo->runs, numbers, (guint)count);
}
