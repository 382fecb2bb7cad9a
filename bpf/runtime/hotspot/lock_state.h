/* What is kept while a JVM's locks are read. */
#pragma once

#include "include/runtime/hotspot/lock_layout.h"

struct jvm_lock_state {
    struct jvm_layouts layouts;
    /* Of a search for a JavaThread. */
    __u64 stack_address;
    __u64 thread; /* the last that it has looked at; 0 when it has failed */
    __u64 array;  /* of JavaThreads, and how many of them are still to be looked at */
    __u64 left;
    __u64 has_met_unstarted;
    __u64 words[8]; /* the start of a class's name, and then zeroes */
};
