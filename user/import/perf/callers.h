/* In perf script's text, the frames below a sample's first are return addresses, and recur as a whole far
 * more often than the sample does. This remembers each such run of lines, so that it costs one look-up the
 * next time, where its lines would cost a cache miss each. It finds the runs of several samples at a time, so
 * that the cache misses of those look-ups overlap. */
#pragma once

#include "import/samples/frame_list.h"
#include "import/samples/memo.h"
#include "import/source/source.h"

enum {
    PERF_RUNS_AHEAD = 16
};

struct caller_run {
    uint64_t offset; /* in the source */
    size_t length;
    struct memo_key key;
};

/* For one source. Zero but for the memos to begin with. */
struct perf_callers {
    struct memo *known_runs;
    const struct memo *known_frames; /* the reader's, by perf_after_address */
    unsigned context;                /* as for memo_key_in; the reader may change it between samples */
    struct caller_run ahead[PERF_RUNS_AHEAD];
    size_t ahead_next, ahead_count;
    /* The run that is being read line by line. */
    const char *end;
    size_t first_depth;
    uint64_t first_line;
};

/* Call after each line that added frames to the stack, or could have. It may add the frames of the lines
 * ahead and pass over them, after which the line is gone. `is_first` says that the stack was empty before the
 * line. */
bool perf_callers_advance(struct perf_callers *callers, struct source *source, struct frame_list *stack,
                          bool is_first, GError **error);

/* Call after any other line. */
static inline void perf_callers_interrupt(struct perf_callers *callers)
{
    callers->end = NULL;
}
