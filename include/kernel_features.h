/* What some supported kernels lack. user/capture/kernel/features.c finds which, and the programs do without
 * them in bpf/kernel. */
#pragma once

enum kernel_feature {
    /* A verifier that lacks one of these refuses it even in code that is never reached, or the maps differ.
     * So the programs are compiled twice, and the basic build uses none of them. */
    FEATURE_POINTER_ARGUMENTS,
    FEATURE_ATOMICS,
    FEATURE_LOOPS,
    FEATURE_TYPED_TASKS,
    FEATURE_TASK_STORAGE,
    /* Each of the rest is chosen by itself, when either build is loaded. */
    FEATURE_COOKIES,
    FEATURE_DYNPTRS,
    FEATURE_SNPRINTF,
    FEATURE_GROWING_HASHES,
    FEATURE_UPROBE_SETS,
    FEATURE_UPROBE_SESSIONS,
    FEATURE_SWITCH_STATE,
    FEATURE_SCHED_EXIT,
    FEATURE_SOCKET_TRACEPOINTS,
    FEATURE_MAPLE_TREE,
    FEATURE_BIO_FIRST,
    FEATURE_UNFILTERED_RETURNS,
    KERNEL_FEATURES,
};

#define FEATURE_BIT(feature) (1U << (feature))
#define FULL_BUILD_FEATURES (FEATURE_BIT(FEATURE_COOKIES) - 1)
