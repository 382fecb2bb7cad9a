/* The blobs of a JVM's code cache: which methods a place in compiled code belongs to, and what a stub is
 * called. */
#pragma once

#include "include/jvm_layout.h"
#include "jvm/vm.h"

/* HotSpot inlines 15 calls deep by default, and method handles are not counted. */
enum {
    MAX_SCOPES = 128
};

#define BYTECODE_UNKNOWN UINT32_MAX

struct scope {
    uint64_t method; /* the address of a Method */
    uint32_t bytecode_index;
};

struct nmethod {
    uint64_t address;
    uint64_t method;
    uint32_t compile_id; /* the bits that the walker keeps */
};

/* False unless `pc` lies in the code of that compilation, and its method is still loaded. Ask again after
 * reading anything that it points to: the code may have been freed in between. */
bool nmethod_find(const struct vm *vm, const struct jvm_layout *layout, uint64_t pc, uint32_t compile_id,
                  struct nmethod *nmethod);

/* The methods that are running at `pc`, innermost first, by the nearest record. Returns their
 * count, or 0 if the records cannot be read. */
size_t nmethod_scopes(const struct vm *vm, const struct nmethod *nmethod, uint64_t pc,
                      struct scope scopes[MAX_SCOPES]);

/* `stub_list` is the address of StubCodeDesc::_list, which tells apart the routines that share a blob, or 0
 * if libjvm has no symbol for it. NULL unless `pc` is in a stub. */
char *stub_name(const struct vm *vm, const struct jvm_layout *layout, uint64_t stub_list, uint64_t pc);
