/* A Java method's names and line numbers, copied out of the JVM so that they outlive the class and the JVM.
 */
#pragma once

#include "include/runtime/hotspot/layout.h"
#include "runtime/hotspot/vm.h"

struct method {
    uint64_t address;
    uint32_t fingerprint;
    char *name;      /* java.util.UUID.toString */
    char *signature; /* (int, java.lang.String) */
    char *file;      /* or NULL */
    GArray *lines;
};

/* The fingerprint, as the walker takes it, of the method that is at this address now. */
bool method_fingerprint(const struct vm *vm, const struct jvm_layout *layout, uint64_t address,
                        uint32_t *fingerprint);

/* NULL unless the method at this address still has this fingerprint once it has been copied. */
struct method *method_read(const struct vm *vm, const struct jvm_layout *layout, uint64_t address,
                           uint32_t fingerprint);
void method_destroy(struct method *method);
DEFINE_AUTO(method, method_destroy)

/* 0 for a method without line numbers. */
uint32_t method_line(const struct method *method, uint32_t bytecode_index);
size_t method_memory_bytes(const struct method *method);
