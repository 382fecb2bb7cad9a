/* The search for an image inside another file. */
#include "tests/unit/checks.h"

#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "object/elf/search.h"

#define MIB (UINT64_C(1) << 20)

/* This thread's count of calls that read. */
static uint64_t reads_so_far(void)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents("/proc/thread-self/io", &text, NULL, NULL))
        skip();
    return g_ascii_strtoull(strstr(text, "syscr:") + strlen("syscr:"), NULL, 10);
}

static void many_mappings_of_one_file_cost_one_search(void **state)
{
    (void)state;
    AUTO_FD fd = memfd_create("cache", MFD_CLOEXEC);
    assert_int_equal(ftruncate(fd, 20 * MIB), 0);
    struct elf_free_range free_range = {0};
    uint64_t start, before = reads_so_far();
    for (uint64_t i = 0; i < 100; i++)
        assert_false(elf_search_before(fd, 16 * MIB + i * 37 % 100 * 8192, 4096, &free_range, &start));
    assert_in_range(reads_so_far() - before, 16 * MIB / 4096, 20 * MIB / 4096);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(many_mappings_of_one_file_cost_one_search)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
