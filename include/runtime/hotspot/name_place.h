/* Where a Java thread's name is. User space finds that once, and the BPF programs read the name at each
 * stack. */
#pragma once

#include "include/runtime/thread_name.h"
#include "include/stack_word.h"

#define JVM_NAME_MAX_WORDS KERNEL_STACK_MAX_WORDS
#define JVM_NAME_MAX_BYTES ((JVM_NAME_MAX_WORDS - 1) * 8ULL)

/* By PID and thread ID, as hearth sees them. */
struct jvm_name_key {
    __u32 pid;
    __u32 tid;
};

/* Members of 16 bits are byte offsets. */
struct jvm_name_place {
    __u64 thread;       /* the JavaThread */
    __u64 object_slot;  /* which holds the Thread's address, wherever collections move it */
    __u64 first_hash;   /* of the words of its first name */
    __u32 string_class; /* as in a String's header; 0 while it is not known */
    __u32 class_mask;
    __u16 class_bits;
    __u16 owner; /* Thread.eetop, which points back at the JavaThread */
    __u16 name;
    __u16 value;
    __u16 coder; /* 0 in JDK 8, whose strings are always UTF-16 */
    __u16 length;
    __u16 elements;
};
