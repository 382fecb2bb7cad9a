/* The runtimes in a recording's processes: which each process holds, and how its generated code is walked.
 * For one thread at a time. */
#pragma once

#include "runtime/runtime.h"

struct runtimes;

/* `host` must outlive the result. */
struct runtimes *runtimes_create(const struct runtime_host *host);
void runtimes_destroy(struct runtimes *runtimes);

/* Any runtime may be met, so the kernel will need all the walkers. */
void runtimes_expect_all(struct runtimes *runtimes);
/* The program is about to run. If it is a runtime's launcher, requests that walker and returns the library
 * that it will load, for g_free; otherwise NULL. */
char *runtimes_expect_program(struct runtimes *runtimes, const char *path);

/* If the process holds a runtime, reads its tables now, so that its first sample does not wait for that. */
void runtimes_warm_up(struct runtimes *runtimes, struct process *process);
/* The same for all the watched processes whose mappings have been read, for a limited time. */
void runtimes_warm_up_running(struct runtimes *runtimes);

/* A watched process has mapped more code. If it holds a runtime, the file gets its table now, rather than
 * when it is first sampled. */
void runtimes_note_mapping(struct runtimes *runtimes, struct process *process,
                           const struct mapping_report *report);
void runtimes_forget_process(struct runtimes *runtimes, struct process *process);
/* Closes the files of the processes that had left by that time. */
void runtimes_let_go(struct runtimes *runtimes, int64_t time_ns);

/* A walk has met generated code in the process, which BPF knows as `id`: decides how that code is walked, and
 * tells the programs. Never NULL; like the next, it lasts until the next call. */
const struct code_layout *runtimes_layout(struct runtimes *runtimes, struct process *process, uint64_t id);
/* The same for a stack that was copied at that time, from a thread that has run on. */
const struct code_layout *runtimes_past_layout(struct runtimes *runtimes, struct process *process,
                                               uint64_t id, int64_t time_ns);

/* `words` begins with a word that is neither native nor an address. Appends its frames, innermost first, and
 * returns how many words it took, at least one. */
size_t runtimes_name_words(struct runtimes *runtimes, struct process *process, const __u64 *words,
                           size_t count, struct profile *dictionary, GArray *frames);

/* Other generated code is named by a perf map, which may be written only at exit. So its frame stands in for
 * its name until the profile is taken. */
frame_id runtimes_stand_in(struct runtimes *runtimes, struct process *process,
                           const struct generated_frame *frame, struct profile *dictionary);
bool runtimes_has_stand_ins(const struct runtimes *runtimes);
/* When runtimes_look is due, on the monotonic clock; INT64_MAX for never. */
int64_t runtimes_next_look_ns(const struct runtimes *runtimes);
/* Reads what has been added to the maps. True if other code has taken a sampled address. Its stacks can have
 * the old ones' IDs, so the counts must then be drained, and assembled before the next look. */
bool runtimes_look(struct runtimes *runtimes);
/* `frames` are those of a sample from that time, outermost first. Replaces the stand-ins for such code. */
void runtimes_name_reused(struct runtimes *runtimes, struct profile *profile, GArray *frames,
                          int64_t time_ns);
/* Takes over the profile, and gives it back with its stand-ins named. */
struct profile *runtimes_name_profile(struct runtimes *runtimes, struct profile *profile);

/* A thread has run a moment ago, and the programs have not read its name. */
void runtimes_note_thread(struct runtimes *runtimes, struct process *process, pid_t tid);
/* At `seen_ns`, the time of a sample that is to be labelled, the thread had slept since `since_ns`. */
void runtimes_note_sleeper(struct runtimes *runtimes, struct process *process, pid_t tid, int64_t since_ns,
                           int64_t seen_ns);
/* The thread's full name, until the next call, or NULL to keep the kernel's. */
const char *runtimes_thread_name(struct runtimes *runtimes, struct process *process,
                                 const struct sampled_thread *thread);

/* For locks.c. The row's attachment, or NULL unless the process holds that runtime and is readable. */
struct attachment *runtimes_attachment(struct runtimes *runtimes, struct process *process,
                                       enum runtime_row row);
const struct runtime_host *runtimes_host(const struct runtimes *runtimes);

/* Whether the file is that of a runtime which gives readings. */
bool runtimes_are_read_from(const char *path);
/* For a process whose stacks may never be taken. */
void runtimes_look_for_read(struct runtimes *runtimes, struct process *process);
/* The processes that are known to hold one. */
GPtrArray *runtimes_list_read(struct runtimes *runtimes);
/* See the members of the same names in struct runtime. */
bool runtimes_read(struct runtimes *runtimes, struct process *process, const struct reading_request *request);
void runtimes_find_probes(struct object_file *object, uint64_t events, probe_visitor *visit, void *data);
void runtimes_read_note(struct runtimes *runtimes, struct process *process, struct reader note,
                        const struct reading_request *request);
