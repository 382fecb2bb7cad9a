/* What the probes in a JVM, for `alloc` and `pause`, are told of it and tell of it. */
#pragma once

#include <linux/types.h>

#define JVM_COLLECTORS 3
#define JVM_CAUSE_BYTES 48

/* The value that a probe's site has. */
enum jvm_site_trait {
    JVM_SITE_HAS_OBJECT = 1, /* an allocation's arguments include the object, and end with the thread */
    JVM_SITE_HAS_TIME = 2,   /* a safepoint's argument is the nanoseconds that its last phase took */
};

/* Published by a process's ID once the JVM has its heap. A member is 0 where the JVM has no such thing. */
struct jvm_places {
    __u64 operation; /* addresses: of the pointer to the VM_Operation that is running, and of counters */
    __u64 cause;
    __u64 last_cause;
    __u64 collections[JVM_COLLECTORS];
    __u32 thread_allocated; /* offsets in a Thread */
    __u32 thread_tlab_start;
    __u32 thread_tlab_top;
    __u32 class_name;
};

/* Follows a struct tally in a RECORD_RUNTIME_NOTE. */
struct jvm_pause {
    __u64 start_ns;
    __u64 reaching_ns; /* until all threads had stopped */
    __u64 stopped_ns;  /* from then on */
    __u64 operation;   /* the address of its virtual table, 0 for none, or JVM_OPERATION_UNREAD */
    __u64 collectors;  /* a bit for each that ran */
    char cause[JVM_CAUSE_BYTES];
    char last_cause[JVM_CAUSE_BYTES];
};
#define JVM_OPERATION_UNREAD 1

/* A WORD_JAVA_CLASS is a Klass's address, and above it some bits of its name's, since unloading a class frees
 * its address for another. They are 0 if the name could not be read. */
#define JVM_CLASS_ADDRESS_BITS 48

static inline __u64 jvm_class_mark(__u64 name_symbol)
{
    return name_symbol ? (name_symbol * 0x9e3779b97f4a7c15ULL) >> 52 | 1 : 0;
}
