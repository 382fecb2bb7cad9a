/* The level that is made of a bucket's counts, in the states that a running program passes too fast. */
#include "tests/unit/checks.h"

#include <unistd.h>

#include "runtime/go/heap.h"

#define SIZE 64

struct cycle {
    uint64_t allocs, frees, alloc_bytes, free_bytes;
};

static struct {
    uint64_t next_of_hash, next, type, hash, size, depth;
    struct cycle cycles[4];
} bucket = {.type = 1, .size = SIZE};

static const void *const buckets = &bucket;
static const int64_t rate = 1;

static struct go_heap *create(bool is_new)
{
    return go_heap_create((struct go_heap_places){(uintptr_t)&buckets, (uintptr_t)&rate}, 0,
                          process_memory_open(getpid(), NULL), is_new, NULL);
}

static void set_cycle(size_t index, uint64_t allocs, uint64_t frees)
{
    bucket.cycles[index] = (struct cycle){allocs, frees, allocs * SIZE, frees * SIZE};
}

static void take_level(const struct go_heap_site *site, void *level)
{
    *(uint64_t *)level = site->in_use.count;
}

static uint64_t level_of(struct go_heap *heap, uint64_t allocs, uint64_t frees, uint64_t next_allocs,
                         uint64_t next_frees)
{
    uint64_t level = 0;
    set_cycle(0, allocs, frees);
    set_cycle(1, next_allocs, next_frees);
    assert_int_equal(go_heap_look(heap, NULL, true), GO_HEAP_READ);
    go_heap_report(heap, 1, take_level, &level);
    return level;
}

static void a_leak_counts_however_fast_it_grows(void **state G_GNUC_UNUSED)
{
    AUTO(go_heap) heap = create(true);
    assert_int_equal(level_of(heap, 100, 0, 1000, 0), 100);
}

static void garbage_that_outlived_a_collection_does_not(void **state G_GNUC_UNUSED)
{
    AUTO(go_heap) heap = create(true);
    assert_int_equal(level_of(heap, 1000, 800, 900, 0), 0);
    assert_int_equal(level_of(heap, 1000, 800, 10, 210), 0);
    assert_int_equal(level_of(heap, 5000, 4000, 900, 700), 1000);
}

static void what_was_there_before_is_no_growth(void **state G_GNUC_UNUSED)
{
    AUTO(go_heap) heap = create(false);
    assert_int_equal(level_of(heap, 1000, 0, 50, 0), 0);
    assert_int_equal(level_of(heap, 2050, 1000, 0, 0), 0);
    assert_int_equal(level_of(heap, 2050, 2050, 0, 0), 0);
    assert_int_equal(level_of(heap, 2080, 2050, 0, 0), 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leak_counts_however_fast_it_grows),
        cmocka_unit_test(garbage_that_outlived_a_collection_does_not),
        cmocka_unit_test(what_was_there_before_is_no_growth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
