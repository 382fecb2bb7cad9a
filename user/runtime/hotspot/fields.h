/* Where the fields of a Java class lie in its objects. */
#pragma once

#include "runtime/hotspot/vm.h"

/* The offset of a field that the class itself declares, or that the JVM added to it; 0 if there is none. */
uint32_t field_offset(const struct vm *vm, uint64_t klass, const char *name);
