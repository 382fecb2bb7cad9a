/* Remembers the full names of a JVM's threads, since a thread may have ended by the time its samples are
 * labelled. Names are read again now and then, because a thread can be renamed and its ID reused. */
#pragma once

#include "jvm/jvm.h"

struct thread_names;

/* `jvm` must outlive the result. */
struct thread_names *thread_names_create(struct jvm *jvm, pid_t pid);
void thread_names_destroy(struct thread_names *names);

/* The thread has just run. */
void thread_names_note(struct thread_names *names, pid_t tid);

/* The full name of the thread while the kernel called it `comm`, or NULL. It lasts until the next call. */
const char *thread_names_find(struct thread_names *names, pid_t tid, const char *comm);
