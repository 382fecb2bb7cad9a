/* The doctor's trials. Each runs the code of `hearth record` or `hearth time` with hearth's own process as
 * the only target, and fails with the error that the command would give. */
#pragma once

#include "base/error.h"

struct trial_samples {
    bool has_any;
    bool has_kernel_frames;
    bool names_kernel_frames;
};

/* Records the CPU with the default options until a sample falls in the kernel, or for a second. */
bool trial_record(struct trial_samples *samples, GError **error);
/* Loads and attaches the programs of these events, NULL-terminated. They count nothing. */
bool trial_attach(const char *const *events, GError **error);

/* A probe for `record`, and one for `time`. They go into a file that no process has mapped. */
bool trial_uprobe(GError **error);
bool trial_timing(GError **error);
