/* Chooses the occurrences that get a stack, each with a chance that follows its size. Outside BPF, the
 * including file supplies bpf_get_prandom_u32.
 *
 * Each measure has a stride: the amount that earns one stack. An occurrence's chance is its largest part of a
 * stride, so one that fills a stride in any measure is sure to be chosen. The chances are laid end to end,
 * and one random point is picked in each whole. That has no bias, whatever rhythm the occurrences have. */
#pragma once

#ifdef __bpf__
#include "bpf/kernel/functions.h"
#define EACH_SIZE(size) _Pragma("unroll") for (int size = 0; (size) < SIZES; (size)++)
#else
#define POINTER_FUNCTION static __attribute__((unused))
#define EACH_SIZE(size) for (int size = 0; (size) < SIZES; (size)++)
#endif
#include "include/sampling.h"

#define CERTAINTY (1ULL << 32)
/* Strides are set to spend this part of the saved stacks, so that a burst's end is sampled like its start. */
#define SAVINGS_DIVISOR 4
#define ALWAYS_ALIKE (1U << 16)
#define LIKENESS_MEMORY 128
#define MOST_SPARING 15

static __always_inline bool sampler_takes_all(const struct sampler *sampler)
{
    return sampler->strides.of[SIZE_COUNT] <= 1;
}

static __always_inline void sampler_note(struct sampler *sampler, struct sizes sizes)
{
    EACH_SIZE(size)
    {
        sampler->recent.of[size] += sizes.of[size];
        sampler->in_window.of[size] += sizes.of[size];
    }
}

/* From 1 to CERTAINTY. */
static __always_inline __u64 sampler_chance(const struct sampler *sampler, struct sizes sizes)
{
    __u64 chance = 1;
    EACH_SIZE(size)
    {
        if (sizes.of[size] && sizes.of[size] >= sampler->strides.of[size])
            return CERTAINTY;
        __u64 part = sizes.of[size] * sampler->inverses.of[size] >> 31;
        chance = part > chance ? part : chance;
    }
    return chance;
}

/* Most occurrences reach neither a point nor the end of a whole, and need nothing more than this. */
static __always_inline bool sampler_passes_over(struct sampler *sampler, __u64 chance)
{
    if (chance >= CERTAINTY || chance > sampler->to_next)
        return false;
    sampler->to_next -= chance;
    return true;
}

/* For the others. Returns a weight. */
POINTER_FUNCTION __u64 sampler_advance(struct sampler *sampler, __u64 chance)
{
    if (!sampler || chance >= CERTAINTY || !chance)
        return WEIGHT_SURE;
    __u64 points = 0, left = chance;
    /* The end of one whole and the start of the next may both hold their points. */
    for (int passed = 0; passed < 3 && left > sampler->to_next; passed++) {
        left -= sampler->to_next;
        if (sampler->point_to_end) {
            points++;
            sampler->to_next = sampler->point_to_end;
            sampler->point_to_end = 0;
        } else {
            sampler->to_next = bpf_get_prandom_u32();
            sampler->point_to_end = CERTAINTY - sampler->to_next;
            sampler->needs_strides = true;
        }
    }
    sampler->to_next -= left < sampler->to_next ? left : sampler->to_next;
    return points * WEIGHT_OF_ONE * CERTAINTY / chance;
}

/* After one that was chosen by chance. */
static __always_inline void sampler_note_stacks(struct sampler *sampler, __u64 stacks)
{
    sampler->likeness += (stacks == sampler->last_stacks ? ALWAYS_ALIKE / LIKENESS_MEMORY : 0) -
                         sampler->likeness / LIKENESS_MEMORY;
    sampler->last_stacks = stacks;
}

/* A share p has the variance p(1 - p) over the number of stacks taken, and two in a row differ at least twice
 * p(1 - p) of the time. So where they seldom differ, fewer do: as few as leave an eighth of the variance that
 * an even split has. */
static __always_inline __u32 sampler_sparing(const struct sampler *sampler)
{
    __u32 times = ALWAYS_ALIKE / 16 / (ALWAYS_ALIKE + LIKENESS_MEMORY - sampler->likeness);
    return times > MOST_SPARING ? MOST_SPARING : times - (times > 0);
}

/* What is spared is paid for all the same, or the next strides would be set to spend it. */
static __always_inline __u64 sampler_price(const struct sampler *sampler, __u64 weight)
{
    return weight == WEIGHT_SURE ? 1 : 1 + sampler->sparing;
}

/* Spreads `stacks` over as much as came recently. However few those are, a stride is no longer than all that
 * the window has had, times the thinning: so a process has a few stacks of its own in every window.
 *
 * Strides must not change at a point, or an occurrence's chance would depend on where that fell. */
POINTER_FUNCTION int sampler_set_strides(struct sampler *sampler, __u64 stacks, __u64 thinning)
{
    if (!sampler)
        return 0;
    sampler->sparing = sampler_sparing(sampler);
    EACH_SIZE(size)
    {
        __u64 longest = sampler->in_window.of[size] * thinning;
        __u64 stride = stacks ? sampler->recent.of[size] / stacks : longest;
        sampler->strides.of[size] = stride < longest ? stride : longest;
        /* Only chances are spared: what fills a stride is chosen all the same. */
        __u64 spared = stride * (1 + sampler->sparing);
        spared = spared < longest ? spared : longest;
        sampler->inverses.of[size] = (1ULL << 63) / (spared + !spared);
    }
    sampler->needs_strides = false;
    return 0;
}

/* False if no half-life has ended since the last call. */
static __always_inline bool sampler_age(struct sampler *sampler, __u64 half_life_ns, __u64 now_ns)
{
    __u64 halvings = now_ns > sampler->aged_ns ? (now_ns - sampler->aged_ns) / half_life_ns : 0;
    if (!halvings)
        return false;
    sampler->aged_ns += halvings * half_life_ns;
    halvings = halvings < 63 ? halvings : 63;
    EACH_SIZE(size) sampler->recent.of[size] >>= halvings;
    return true;
}

/* A steady load keeps a part of the last window, so that each does not begin with a run of sure choices. */
static __always_inline void sampler_begin_window(struct sampler *sampler)
{
    EACH_SIZE(size) sampler->in_window.of[size] /= 8;
}

/* `spent_until_ns` is when the stacks that were taken will have been earned. */
static __always_inline __u64 budget_stacks_to_spend(const struct budget *budget, __u64 spent_until_ns,
                                                    __u64 now_ns)
{
    __u64 owed_ns = spent_until_ns > now_ns ? spent_until_ns - now_ns : 0;
    return owed_ns < budget->burst_ns ? (budget->burst_ns - owed_ns) / budget->cost_ns / SAVINGS_DIVISOR : 0;
}

/* Returns the new `spent_until_ns`. */
static __always_inline __u64 budget_pay(const struct budget *budget, __u64 stacks, __u64 spent_until_ns,
                                        __u64 now_ns)
{
    __u64 until_ns = (spent_until_ns > now_ns ? spent_until_ns : now_ns) + stacks * budget->cost_ns;
    return until_ns < now_ns + budget->burst_ns ? until_ns : now_ns + budget->burst_ns;
}
