/* One compilation of a method: where its parts lie in the JVM, and a copy of its records (PcDescs). */
#pragma once

#include "include/runtime/hotspot/layout.h"
#include "runtime/hotspot/vm.h"

struct pc_record {
    int32_t offset; /* in the code: of a safepoint poll, or of where a call returns to */
    uint32_t scope; /* where the innermost method there is described, in bytes from `scopes`; 0 for nowhere */
};

struct nmethod {
    uint64_t address;
    uint64_t method;
    uint32_t compile_id; /* the bits that the walker keeps */
    uint64_t code;
    uint64_t code_bytes; /* without its trampolines */
    uint64_t metadata;
    uint64_t scopes;
    size_t record_count;
    struct pc_record records[]; /* by offset */
};

/* For g_free. NULL unless `pc` lies in the code of that compilation, and its method is still loaded. */
struct nmethod *nmethod_read(const struct vm *vm, const struct jvm_layout *layout, uint64_t pc,
                             uint32_t compile_id);

/* Ask after reading anything that it points to, and before believing it or the records: the code may have
 * been freed in between. Compile IDs are never reused, so once false it stays so. */
bool nmethod_is_there(const struct vm *vm, const struct jvm_layout *layout, const struct nmethod *nmethod);

/* The index of the first record at or after an offset in the code; their count if there is none. */
size_t nmethod_first_record_from(const struct nmethod *nmethod, int64_t offset);

/* The address of the Method that scopes know by this number. */
uint64_t nmethod_method(const struct vm *vm, const struct nmethod *nmethod, uint32_t number);

size_t nmethod_memory_bytes(const struct nmethod *nmethod);
