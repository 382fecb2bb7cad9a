/* Which methods are running at a place in compiled code. HotSpot records that only at safepoint polls and at
 * calls that may reach a safepoint, so elsewhere it is worked out from the records nearby. */
#pragma once

#include "runtime/hotspot/code/nmethod.h"

/* HotSpot inlines 15 calls deep by default, and method handles are not counted. */
enum {
    MAX_SCOPES = 128
};

#define BYTECODE_UNKNOWN UINT32_MAX

struct scope {
    uint32_t method_number; /* for nmethod_method */
    uint32_t bytecode_index;
};

/* The compiled method, and then those inlined into it. Empty where no record says anything. */
struct scopes {
    size_t count;
    struct scope at[MAX_SCOPES];
};

/* For the place at which a thread was interrupted: those of its loop's poll, or else of the next record. Like
 * the next function, false if the scopes cannot be read. */
bool scopes_running(const struct vm *vm, const struct nmethod *nmethod, uint64_t pc, struct scopes *scopes);

/* For a return address. Under a call with no record, only as many as are certain. */
bool scopes_calling(const struct vm *vm, const struct nmethod *nmethod, uint64_t pc, struct scopes *scopes);
