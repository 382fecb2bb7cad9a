/* Finds the thread that a Java lock names as its owner. */
#pragma once

#include "runtime/hotspot/vm.h"

/* What a lock says of its owner. At most one of these is set. */
struct owner_clue {
    uint64_t address; /* of the JavaThread, or in its stack */
    uint64_t owner_id;
    uint64_t locked_object;
};

struct owners;

/* `vm` must outlive the result. */
struct owners *owners_create(const struct vm *vm);
void owners_destroy(struct owners *owners);

/* What the thread gets from gettid, or 0. */
pid_t owners_find(struct owners *owners, const struct owner_clue *clue);
