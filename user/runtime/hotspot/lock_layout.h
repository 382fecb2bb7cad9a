/* Builds what bpf/runtime/hotspot/locks.h needs to know of a JVM. */
#pragma once

#include "include/runtime/hotspot/lock_layout.h"
#include "runtime/hotspot/vm.h"

/* False until the JVM has loaded java.lang.Thread. If its tables lack something, the layout stays zeroed. */
bool lock_layout_build(const struct vm *vm, struct jvm_lock_layout *layout);
