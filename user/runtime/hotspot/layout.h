/* Makes the walker's description of a JVM from its schema and its code cache. */
#pragma once

#include "include/runtime/hotspot/layout.h"
#include "runtime/hotspot/vm.h"

/* Whether the JVM has finished generating its interpreter, after which the layout never changes. */
bool layout_is_settled(const struct vm *vm);

bool layout_build(const struct vm *vm, struct jvm_layout *layout, GError **error);

/* Adds where virtual threads keep their frames. That needs classes which the JVM loads a little later than it
 * generates its interpreter: false until then. */
bool layout_add_continuations(const struct vm *vm, struct jvm_layout *layout);
