/* The full names of a JVM's threads. Each is read here first, and from then on the BPF programs read it with
 * every stack, and say whether it is still the first. For stacks that say nothing it is read again now and
 * then. Names are remembered, since a thread may have ended by the time its samples are labelled. */
#pragma once

#include "runtime/hotspot/jvm.h"
#include "runtime/thread_name.h"

struct thread_name_cache;

typedef void thread_name_cache_publish(struct jvm_name_key key, const struct jvm_name_place *place,
                                       void *data);

/* `jvm` must outlive the result. `publish` tells the programs where a thread's name is. */
struct thread_name_cache *thread_name_cache_create(struct jvm *jvm, pid_t pid,
                                                   thread_name_cache_publish *publish, void *data);
void thread_name_cache_destroy(struct thread_name_cache *thread_name_cache);

/* The thread has just run, and its name was not read. */
void thread_name_cache_note(struct thread_name_cache *thread_name_cache, pid_t tid);

/* At `seen_ns`, the time of a sample that is to be labelled, the thread had slept since `since_ns`. Its stack
 * is that old, and another thread may have renamed it meanwhile. */
void thread_name_cache_note_sleeper(struct thread_name_cache *thread_name_cache, pid_t tid, int64_t since_ns,
                                    int64_t seen_ns);

/* The thread's full name at that time, or NULL. It lasts until the next call. */
const char *thread_name_cache_find(struct thread_name_cache *thread_name_cache,
                                   const struct sampled_thread *thread);
