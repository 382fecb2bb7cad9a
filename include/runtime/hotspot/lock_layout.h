/* Where one JVM keeps what says which lock a thread waits for. */
#pragma once

#include "include/runtime/hotspot/layout.h"

/* Members of 16 bits are byte offsets, and 0 for a field that this JVM does not have. */
struct jvm_lock_layout {
    __u64 threads;    /* the address of the pointer to the ThreadsList, or in JDK 8 to the first JavaThread */
    __u64 class_base; /* a compressed class pointer is shifted, and added to this */
    __u8 class_shift;
    __u8 class_place;       /* enum jvm_class_place */
    __u8 object_is_handle;  /* a JavaThread points to a slot that holds its Thread */
    __u8 monitor_is_handle; /* and so does a monitor for its object */
    __u16 list_length, list_array;
    struct {
        __u16 next, object, virtual_object, os_thread, stack_base, stack_size;
        __u16 entered_monitor, awaited_monitor;
    } thread; /* JavaThread */
    __u16 os_thread_state;
    __u16 monitor_object, monitor_owner;
    __u16 symbol_length, symbol_body;
    /* In Java objects. */
    __u16 java_thread;     /* Thread.eetop */
    __u16 blocker;         /* Thread.parkBlocker; 0 if this JVM's locks cannot be read */
    __u16 first_reference; /* after the header; a lock has its exclusiveOwnerThread there */
    __u16 mirrored_class;  /* in a Class */
};

/* How an object's header holds its class. */
enum jvm_class_place {
    JVM_CLASS_WIDE,
    JVM_CLASS_COMPRESSED,
    JVM_CLASS_IN_MARK,
};
#define JVM_MARK_CLASS_SHIFT 42

/* A code_layout's own bytes. */
struct jvm_layouts {
    struct jvm_layout code;
    struct jvm_lock_layout locks;
};
_Static_assert(sizeof(struct jvm_layouts) <= LAYOUT_OWN_BYTES, "it travels in a code_layout");
