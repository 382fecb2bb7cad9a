/* Walks the stack of a goroutine that is not running, by the program's table and as Go's own traceback does.
 */
#pragma once

#include "include/capture_types.h"
#include "runtime/go/record.h"

#define GO_FRAME_CACHE 1024

struct go_traceback {
    const struct go_process *process;
    struct object_file *object;
    uint32_t file; /* the object's number in a stack's words */
    struct {
        uint64_t pc; /* 0 at first */
        struct go_frame frame;
    } cache[GO_FRAME_CACHE];

    /* The result, innermost first. */
    enum walk_end end;
    size_t depth;
    __u64 words[STACK_MAX_WORDS];
};

/* `stack` has the bytes from the record's stack pointer on, perhaps not all. */
void go_traceback_walk(struct go_traceback *traceback, const struct go_record *record, struct reader stack);
/* For one that is running: only the function that it began in. */
void go_traceback_outline(struct go_traceback *traceback, const struct go_record *record);
