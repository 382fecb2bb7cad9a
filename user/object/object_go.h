/* What a Go program's file says of its runtime, for reading its goroutines. Addresses are the linker's. */
#pragma once

#include "object/go/release.h"
#include "object/object_file.h"

/* NULL unless it is Go; and then with an error, which names the version, if that is not known. */
const struct go_release *object_go_release(struct object_file *object, char version[GO_VERSION_BYTES],
                                           GError **error);

struct go_program {
    const struct go_release *release;
    char version[GO_VERSION_BYTES];
    bool may_have_labels;
    uint16_t machine;
    uint64_t goroutines; /* the slice of them all */
    uint64_t exit_pc;    /* to which each one's first function returns */
    char **wait_reasons;
    size_t wait_reason_count;
};

/* For a file that is Go. */
bool object_go_program(struct object_file *object, struct go_program *program, GError **error);
void go_program_clear(struct go_program *program);

/* The function that holds an address, as a traceback needs it. */
struct go_frame {
    uint64_t file_offset; /* of the address */
    uint32_t depth;       /* by how much it has lowered the stack pointer there */
    bool is_at_entry;
    bool is_outermost;
    bool was_injected; /* a signal handler made its caller call it, from any instruction */
};

bool object_go_frame(struct object_file *object, uint64_t address, struct go_frame *frame);

/* For a file that is Go. */
bool object_go_heap(struct object_file *object, struct go_heap_places *places, GError **error);

/* A call in a stack that the runtime has saved. It may be an inlined one. */
struct go_call {
    uint64_t file_offset;
    bool is_runtimes;
    bool is_outermost;
};

bool object_go_call(struct object_file *object, uint64_t address, struct go_call *call);
