/* Remembers the full names of a JVM's threads, since a thread may have ended by the time its samples are
 * labelled. Names are read again now and then, because a thread can be renamed and its ID reused. */
#pragma once

#include "jvm/jvm.h"

struct roster;

/* `jvm` must outlive the result. */
struct roster *roster_create(struct jvm *jvm, pid_t pid);
void roster_destroy(struct roster *roster);

/* The thread has just run. */
void roster_note(struct roster *roster, pid_t tid);

/* The full name of the thread while the kernel called it `comm`, or NULL. It lasts until the next call. */
const char *roster_find(struct roster *roster, pid_t tid, const char *comm);
