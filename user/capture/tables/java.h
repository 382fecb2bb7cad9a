/* Where capture meets the JVMs among its processes. All of it is called with capture's lock held. */
#pragma once

#include "capture/tables/code_tables.h"
#include "include/runtime/hotspot/layout.h"
#include "runtime/hotspot/thread_name_cache.h"

struct java;

struct java *java_create(struct code_tables *tables, struct process_table *processes,
                         const struct programs *programs, const struct capture_options *options);
void java_destroy(struct java *java);

/* A JVM is likely to be met, so the kernel will need its walker. */
void java_expect(struct java *java);

/* A walk has met generated code in the process, which BPF knows as `id`: decides how that code is walked, and
 * tells the programs. Called for every walk in user space that meets such code. Never NULL. */
const struct jvm_layout *java_layout(struct java *java, struct process *process, uint64_t id);

/* `layout`, unless a stack that was copied at that time is too old to be read against the JVM's present code.
 */
const struct jvm_layout *java_layout_for_past(struct java *java, const struct jvm_layout *layout,
                                              const struct process *process, int64_t time_ns);

/* If the process is a JVM, reads its tables now, so that its first sample does not wait for that. */
void java_warm_up(struct java *java, struct process *process);
/* The same for all the watched processes whose mappings have been read, for a limited time. */
void java_warm_up_running(struct java *java);

/* A watched process has mapped more code. A JVM's gets its table now, rather than when it is first sampled.
 */
void java_note_mapping(struct java *java, struct process *process, const struct mapping_report *report);
/* A thread has run a moment ago, and the programs have not read its name. */
void java_note_thread(struct java *java, struct process *process, pid_t tid);
/* See thread_name_cache_note_sleeper. */
void java_note_sleeper(struct java *java, struct process *process, pid_t tid, int64_t since_ns,
                       int64_t seen_ns);
void java_forget_process(struct java *java, struct process *process);

/* `words` begins with a word of one of HotSpot's kinds. Appends its frames, innermost first, and returns how
 * many words it took, at least one. */
size_t java_name_words(struct java *java, struct process *process, const __u64 *words, size_t count,
                       struct profile *dictionary, GArray *frames);

/* The thread's full name, until the next call, or NULL to keep the kernel's. */
const char *java_thread_name(struct java *java, struct process *process, const struct sampled_thread *thread);

/* For a process with generated code that no perf map names: what would give it one, or NULL if it is no JVM.
 */
const char *java_perf_map_advice(struct java *java, struct process *process);
