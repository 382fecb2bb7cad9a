/* The sampler that the BPF programs use past a budget keeps totals, and favours no rhythm. */
#include "tests/unit/checks.h"

#include <glib.h>
#include <linux/types.h>
#include <stdbool.h>

#define bpf_get_prandom_u32 g_random_int
#define __noinline static // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#include "bpf/record/sampler.h"

static void the_total_stays_within_one_stride(void **state G_GNUC_UNUSED)
{
    g_random_set_seed(1);
    for (__u64 stride = 1; stride < 2000000; stride = stride * 7 + 1) {
        struct sampler sampler = {0};
        int64_t error = 0;
        for (int i = 0; i < 20000; i++) {
            __u64 length = g_random_int() % (stride + 1);
            error += (int64_t)sampler_pass(&sampler, length, stride) - (int64_t)length;
            assert_true((__u64)ABS(error) <= stride);
        }
    }
}

/* Taking every 64th occurrence would give all to one of the four. */
static void a_rhythm_that_divides_the_stride_is_not_favoured(void **state G_GNUC_UNUSED)
{
    g_random_set_seed(2);
    struct sampler sampler = {0};
    __u64 totals[4] = {0};
    for (int i = 0; i < 4000000; i++)
        totals[i % 4] += sampler_pass(&sampler, 1, 64);
    for (int i = 0; i < 4; i++)
        assert_in_range(totals[i], 970000, 1030000);
}

static void waits_are_hit_in_proportion_to_their_length(void **state G_GNUC_UNUSED)
{
    g_random_set_seed(3);
    struct sampler sampler = {0};
    __u64 brief = 0, lasting = 0;
    for (int i = 0; i < 1000000; i++) {
        brief += sampler_pass(&sampler, 10, 1000);
        lasting += sampler_pass(&sampler, 90, 1000);
    }
    assert_in_range(brief, 9700000, 10300000);
    assert_in_range(lasting, 89700000, 90300000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_total_stays_within_one_stride),
        cmocka_unit_test(a_rhythm_that_divides_the_stride_is_not_favoured),
        cmocka_unit_test(waits_are_hit_in_proportion_to_their_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
