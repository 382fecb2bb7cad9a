/* Which of the features in include/kernel_features.h the running kernel has. Vendors add features to old
 * kernels, so the verifier and BTF are asked, and never the version. All need the privileges to load
 * programs.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "include/kernel_features.h"

struct btf;

struct feature_text {
    const char *name;     /* as HEARTH_WITHOUT takes it */
    const char *fallback; /* what hearth does without it */
};

struct feature_text feature_describe(enum kernel_feature feature);

/* Fails for a kernel that lacks what has no fallback. */
bool features_check_required(GError **error);

/* Gives the FEATURE_BIT of each that the kernel lacks, or that HEARTH_WITHOUT names. Without `types`, those
 * that only BTF shows count as present. */
bool features_find_missing(const struct btf *types, uint32_t *missing, GError **error);

/* Those that go unused when these are missing. */
static inline uint32_t features_unused(uint32_t missing)
{
    return missing | (missing & FULL_BUILD_FEATURES ? FULL_BUILD_FEATURES : 0);
}

/* False for a tracepoint that belongs to a missing feature. */
bool features_allow_tracepoint(uint32_t missing, const char *name);

/* Whether a program can be attached to this tracepoint, which may be a module's. */
bool features_try_tracepoint(const char *name);
