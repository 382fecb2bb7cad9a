/* Which features the programs must do without. Only this folder asks, or tests BASIC_BUILD. */
#pragma once

#include "bpf/kernel/types.h"
#include "include/kernel_features.h"

/* The FEATURE_BIT of each. It is known at load, so the verifier drops the way that is not taken. */
const volatile __u32 missing_features;

static __always_inline bool kernel_has(enum kernel_feature feature)
{
    return !(missing_features & FEATURE_BIT(feature));
}
