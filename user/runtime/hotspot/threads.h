/* The full names of a JVM's threads, from their java.lang.Thread objects. */
#pragma once

#include "include/runtime/hotspot/layout.h"
#include "include/runtime/hotspot/name_place.h"
#include "runtime/hotspot/vm.h"

struct threads;

/* Both arguments must outlive the result. */
struct threads *threads_create(const struct vm *vm, const struct jvm_layout *layout);
void threads_destroy(struct threads *threads);

struct name_reading {
    char *text;                  /* in UTF-8, for g_free */
    struct jvm_name_place place; /* with this name as the first */
    /* ZGC and Shenandoah leave references to an object's old place until the program next uses them. */
    bool may_be_stale;
};

/* False for a thread that runs no Java. `namespace_tid` is what the thread itself gets from gettid. */
bool threads_read_name(struct threads *threads, pid_t namespace_tid, struct name_reading *reading);

/* The address of its JavaThread, or 0. */
uint64_t threads_find(struct threads *threads, pid_t namespace_tid);

/* What a JavaThread gets from gettid, or 0. */
pid_t threads_tid_of(const struct vm *vm, uint64_t thread);

/* Visits each JavaThread, with what it gets from gettid. False if there are none, or they cannot be read. */
bool threads_for_each(const struct vm *vm, void (*visit)(pid_t tid, uint64_t thread, void *data), void *data);
