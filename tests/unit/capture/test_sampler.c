/* The sampler that the BPF programs use keeps to its budget, has no bias, and keeps what is large. */
#include "tests/unit/checks.h"

#include <glib.h>
#include <linux/types.h>
#include <stdbool.h>

#define bpf_get_prandom_u32 g_random_int
#include "base/clock.h"
#include "bpf/record/sampler.h"

static const struct budget budget = {NS_PER_S / 50, 40 * NS_PER_S, NS_PER_S, .thinning = 1};

struct cpu {
    __u64 now_ns, spent_until_ns, stacks;
};

/* As bpf/record/accounts.h does. Returns how many occurrences it stands for. */
static double offer(struct cpu *cpu, struct sampler *sampler, __u64 bytes)
{
    struct sizes sizes = {{[SIZE_COUNT] = 1, [SIZE_BYTES] = bytes}};
    __u64 chance = sampler_chance(sampler, sizes);
    sampler_note(sampler, sizes);
    if (sampler_passes_over(sampler, chance))
        return 0;
    __u64 weight = sampler_advance(sampler, chance);
    if (weight != WEIGHT_PASSED_OVER) {
        cpu->spent_until_ns =
            budget_pay(&budget, sampler_price(sampler, weight), cpu->spent_until_ns, cpu->now_ns);
        cpu->stacks++;
    }
    if (sampler_age(sampler, budget.half_life_ns, cpu->now_ns) || weight == WEIGHT_SURE ||
        sampler->needs_strides)
        sampler_set_strides(sampler, budget_stacks_to_spend(&budget, cpu->spent_until_ns, cpu->now_ns), 1);
    return weight == WEIGHT_SURE ? 1 : (double)weight / WEIGHT_OF_ONE;
}

static double offer_from(struct cpu *cpu, struct sampler *sampler, __u64 place)
{
    double weight = offer(cpu, sampler, 100);
    if (weight > 1)
        sampler_note_stacks(sampler, place);
    return weight;
}

static void a_rhythm_is_not_favoured_and_the_budget_holds(void **state G_GNUC_UNUSED)
{
    g_random_set_seed(2);
    struct cpu cpu = {0};
    struct sampler sampler = {0};
    double totals[4] = {0};
    for (int i = 0; i < 4000000; i++, cpu.now_ns += 50000)
        totals[i % 4] += offer(&cpu, &sampler, 100);
    for (int i = 0; i < 4; i++)
        assert_in_range(totals[i], 950000, 1050000);
    assert_in_range(cpu.stacks, 200 * 50, 200 * 50 + 2000);
}

static void a_rare_large_one_counts_as_itself(void **state G_GNUC_UNUSED)
{
    g_random_set_seed(3);
    struct cpu cpu = {0};
    struct sampler sampler = {0};
    for (int i = 1; i <= 600000; i++, cpu.now_ns += 100000) {
        if (i % 10000 == 0)
            assert_true(offer(&cpu, &sampler, 16 << 20) == 1);
        else
            offer_from(&cpu, &sampler, 1);
    }
}

static void count_and_bytes_are_both_right_when_they_lie_apart(void **state G_GNUC_UNUSED)
{
    g_random_set_seed(4);
    struct cpu cpu = {0};
    struct sampler sampler = {0};
    double small = 0, large = 0;
    for (int i = 0; i < 6000000; i++, cpu.now_ns += 10000) {
        if (i % 100)
            small += offer(&cpu, &sampler, 10);
        else
            large += offer(&cpu, &sampler, 100000);
    }
    assert_in_range(small, 5940000 * 0.94, 5940000 * 1.06);
    assert_in_range(large, 60000 * 0.94, 60000 * 1.06);
}

static void a_quiet_one_beside_storms_loses_nothing(void **state G_GNUC_UNUSED)
{
    g_random_set_seed(5);
    struct cpu cpu = {0};
    struct sampler storms[3] = {0}, quiet = {0};
    for (int i = 0; i < 6000000; i++, cpu.now_ns += 20000) {
        offer(&cpu, &storms[i % 3], 100);
        if (i % 25000 == 0)
            assert_true(offer(&cpu, &quiet, 100) == 1);
    }
}

/* A minute of 5,000 a second, of which `share` come from a second place. Returns that place's estimated
 * share. */
static double sample_two_places(struct cpu *cpu, double share)
{
    struct sampler sampler = {0};
    double totals[2] = {0};
    for (int i = 0; i < 300000; i++, cpu->now_ns += 200000) {
        bool place = g_random_double() < share;
        totals[place] += offer_from(cpu, &sampler, place);
    }
    return totals[1] / (totals[0] + totals[1]);
}

static void stacks_that_are_alike_are_spared_and_shares_are_no_worse(void **state G_GNUC_UNUSED)
{
    static const double shares[] = {0, 0.01, 0.05, 0.2, 0.5};
    enum {
        RUNS = 12
    };
    g_random_set_seed(6);
    for (size_t i = 0; i < G_N_ELEMENTS(shares); i++) {
        struct cpu cpu = {.spent_until_ns = budget.burst_ns};
        double squares = 0;
        for (int run = 0; run < RUNS; run++) {
            double error = sample_two_places(&cpu, shares[i]) - shares[i];
            squares += error * error;
        }
        assert_true(squares / RUNS < 0.011 * 0.011);
        assert_true(shares[i] > 0 || cpu.stacks / RUNS < 3000 / 3);
        assert_true(shares[i] < 0.2 || cpu.stacks / RUNS > 2500);
    }
}

/* Long runs make stacks alike too, though each change of place then has the error of a whole stride. */
static void places_that_take_turns_keep_their_shares(void **state G_GNUC_UNUSED)
{
    enum {
        RUNS = 40
    };
    g_random_set_seed(7);
    double squares = 0;
    for (int run = 0; run < RUNS; run++) {
        struct cpu cpu = {0};
        struct sampler sampler = {0};
        double totals[2] = {0};
        for (int i = 0; i < 15000; i++, cpu.now_ns += 30000)
            totals[i % 1000 >= 800] += offer_from(&cpu, &sampler, i % 1000 >= 800);
        double error = totals[1] / (totals[0] + totals[1]) - 0.2;
        squares += error * error;
    }
    assert_true(squares / RUNS < 0.01 * 0.01);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rhythm_is_not_favoured_and_the_budget_holds),
        cmocka_unit_test(a_rare_large_one_counts_as_itself),
        cmocka_unit_test(count_and_bytes_are_both_right_when_they_lie_apart),
        cmocka_unit_test(a_quiet_one_beside_storms_loses_nothing),
        cmocka_unit_test(stacks_that_are_alike_are_spared_and_shares_are_no_worse),
        cmocka_unit_test(places_that_take_turns_keep_their_shares),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
