/* The blobs of a JVM's code cache: which one holds an address, and what a stub is called. */
#pragma once

#include "include/runtime/hotspot/layout.h"
#include "runtime/hotspot/vm.h"

/* The blob whose place in the code heap holds `pc`, or 0. It may have been freed. */
uint64_t code_cache_blob_at(const struct vm *vm, const struct jvm_layout *layout, uint64_t pc);

/* The routines that share a blob, as far as they have been read. */
struct routines;

/* `list` is the address of StubCodeDesc::_list, or 0 if libjvm has no symbol for it. */
struct routines *routines_create(uint64_t list);
void routines_destroy(struct routines *routines);

/* NULL unless `pc` is in a stub. */
char *stub_name(const struct vm *vm, const struct jvm_layout *layout, struct routines *routines, uint64_t pc);
