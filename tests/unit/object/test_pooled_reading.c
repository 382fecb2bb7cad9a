/* Within any limit, an object gives what it would without one, or else a setback. It gives back all it took.
 */
#include "tests/unit/checks.h"

#include <fcntl.h>

#include "base/guard.h"
#include "object/unwind_table.h"

static struct object_file *open_self(struct memory_pool *pool)
{
    struct object_file *object = object_file_open(open("/proc/self/exe", O_RDONLY), "self", -1, NULL);
    object_file_use_pool(object, pool);
    return object;
}

static void a_table_is_whole_or_a_setback(void **state G_GNUC_UNUSED)
{
    AUTO(object_file) unlimited = open_self(NULL);
    AUTO(unwind_table) whole = unwind_table_build(unlimited, NULL);
    unsigned refusals = 0;
    for (size_t limit_bytes = 1000;; limit_bytes += limit_bytes / 8, refusals++) {
        struct memory_pool pool = {.limit_bytes = limit_bytes};
        unsigned setbacks = guard_setbacks();
        AUTO(object_file) object = open_self(&pool);
        AUTO(unwind_table) table = unwind_table_build(object, NULL);
        assert_int_equal(pool.used_bytes, 0);
        if (guard_setbacks() != setbacks)
            continue;
        assert_int_equal(table->row_count, whole->row_count);
        assert_memory_equal(table->rows, whole->rows, whole->row_count * sizeof(*whole->rows));
        break;
    }
    assert_true(refusals > 10);
}

static void note_name(const struct source_frame *frame, void *name)
{
    g_string_assign(name, frame->name);
}

static void a_name_is_right_or_a_setback(void **state G_GNUC_UNUSED)
{
    AUTO(object_file) unlimited = open_self(NULL);
    uint64_t offset;
    assert_true(object_file_find_symbol(unlimited, "main", NULL, &offset));
    unsigned refusals = 0;
    for (struct memory_pool pool = {.limit_bytes = 1000}; pool.limit_bytes < 1 << 28; pool.limit_bytes *= 2) {
        unsigned setbacks = guard_setbacks();
        g_autoptr(GString) name = g_string_new(NULL);
        struct object_file *object = open_self(&pool);
        object_file_describe(object, offset, note_name, name);
        refusals += guard_setbacks() != setbacks;
        assert_string_equal(name->str, guard_setbacks() == setbacks ? "main" : "");
        assert_true(pool.used_bytes <= pool.limit_bytes);
        object_file_destroy(object);
        assert_int_equal(pool.used_bytes, 0);
    }
    assert_in_range(refusals, 1, 15);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_is_whole_or_a_setback),
        cmocka_unit_test(a_name_is_right_or_a_setback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
