/* The full names of a JVM's threads, from their java.lang.Thread objects. */
#pragma once

#include "include/jvm_layout.h"
#include "jvm/vm.h"

struct threads;

/* Both arguments must outlive the result. */
struct threads *threads_create(const struct vm *vm, const struct jvm_layout *layout);
void threads_destroy(struct threads *threads);

/* In UTF-8; NULL for a thread that runs no Java. `namespace_tid` is what the thread itself gets from gettid,
 * and `comm` is the kernel's name for it. */
char *threads_name(struct threads *threads, pid_t namespace_tid, const char *comm);
