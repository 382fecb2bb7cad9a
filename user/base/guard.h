/* Keeps hearth from waiting for a target. A file system or a process's memory may never answer, so between
 * guard_start and guard_stop a deputy makes the calls that depend on one. A call that sleeps too long is
 * *stalled*: it fails with ETIME, and so does every call with the same subject until it has returned.
 *
 * Like the descriptors that it looks after, there is one guard for the whole process. Any thread may use it.
 * base/guarded_io.h has the calls themselves. */
#pragma once

#include "base/deputy.h"

void guard_start(void);
void guard_stop(void);
bool guard_is_on(void);

enum subject_kind {
    SUBJECT_FILE,      /* the one behind `fd` */
    SUBJECT_DIRECTORY, /* the one that holds `path`, under `fd` */
    SUBJECT_PROCESS,
    /* Of a process. A read of it holds the process's mmap lock while it waits for a page, so it is killed
     * when it stalls, and tried again after a pause. */
    SUBJECT_MEMORY,
};

/* Arguments that point to memory. A deputy is given copies. */
struct call_memory {
    int argument; /* which one; never the first, so 0 is for none */
    const void *input;
    void *output;
    size_t size; /* both together, at most DEPUTY_BUFFER_BYTES */
};

struct guarded_call {
    struct system_call call;
    struct call_memory memory[2];
    enum subject_kind kind;
    int fd;
    const char *path;
    pid_t pid;
};

/* As syscall(2). */
long guard_call(const struct guarded_call *call);
/* If the file does not answer, it is closed once it does. */
void guard_close(int fd);

/* Cleans up after the stalled calls that have returned. True if others are left. */
bool guard_tidy(void);

/* A *setback* is a failure that says nothing of what a file holds: a stalled call, or a lack of descriptors
 * or memory. Whatever was concluded from reading while this count rose is to be discarded. Both are the
 * thread's own. */
unsigned guard_setbacks(void);
int guard_last_setback(void);
bool guard_is_setback(int error);
/* Counts errno if it is one. */
void guard_note_failure(void);

/* Whether the process is one that the guard has started; and the CPU time that they have taken. */
bool guard_has_started(pid_t pid);
int64_t guard_cpu_ns(void);
