/* Processes over time, from the kernel's reports of forks, execs, mappings and exits, and from /proc for what
 * came before them. A struct process is one program in one process: an exec, or a reuse of the PID, begins
 * another. Times are on the monotonic clock, and reports must come in their order. */
#pragma once

#include "process/code_likeness.h"

struct process {
    pid_t pid;
    pid_t parent_pid; /* 0 if not known */
    int64_t since_ns;
    int64_t ended_ns;   /* 0 while its first thread lives and runs this program */
    int64_t scanned_ns; /* when /proc was last read for it */
    bool replaced;      /* its PID now means something else */
    bool watched;       /* it is profiled, so its files are opened at once */
    bool complete;      /* none of its mappings can have been missed */
    struct address_space *space;
    struct process *earlier; /* under the same PID */
    void *data;              /* for the table's user */
};

struct process_table;

struct process_table_options {
    bool watch_all;
    /* Keeps the reports of other processes too, since any of them may come to be profiled. */
    bool keep_unwatched;
    void (*on_forget)(struct process *process, void *data);
    backing_file_test *is_backed_by; /* may be NULL */
    void *data;
    struct memory_pool *pool; /* for mappings; may be NULL */
};

struct process_table *process_table_create(const struct process_table_options *options);
void process_table_destroy(struct process_table *table);
DEFINE_AUTO(process_table, process_table_destroy)

/* These three return the process, or NULL if it is not kept. */
struct process *process_table_fork(struct process_table *table, pid_t parent_pid, pid_t pid, int64_t time_ns);
struct process *process_table_exec(struct process_table *table, pid_t pid, int64_t time_ns);
struct process *process_table_map(struct process_table *table, pid_t pid,
                                  const struct mapping_report *report);
void process_table_exit(struct process_table *table, pid_t pid, int64_t time_ns);
void process_table_reports_lost(struct process_table *table);

/* What the PID meant at that time; the earliest that it has meant, if none had begun by then; or NULL. */
struct process *process_table_find(const struct process_table *table, pid_t pid, int64_t time_ns);
/* What the PID meant at that time, which is watched from now on. Never NULL. */
struct process *process_table_watch(struct process_table *table, pid_t pid, int64_t time_ns);

/* The mapping that held the code, with its file opened if that can be done. */
const struct mapping *process_table_find_mapping(struct process_table *table, struct process *process,
                                                 uint64_t address, int64_t time_ns);
/* Opens the file of one of the process's mappings, if that can be done and has not been. */
void process_table_open_file(const struct process_table *table, const struct process *process,
                             struct mapping *mapping);
/* For memory that held code at that time and may be a copy of a file's: makes that part a mapping of the
 * file, and returns it. NULL if it is no copy. */
const struct mapping *process_table_find_copy(struct process_table *table, struct process *process,
                                              uint64_t start, uint64_t end, const struct code_sample *sample,
                                              int64_t time_ns);
/* For a mapping whose file, as opened, turns out not to be what ran. Gives it one that is not open. */
void process_table_disown_file(struct process *process, uint64_t address, int64_t time_ns);
/* All its mappings, read from /proc first if some may be missing. */
const struct mapping *process_table_mappings(struct process_table *table, struct process *process,
                                             size_t *count);

bool process_still_runs(const struct process *process);
/* Whether all of its threads have gone, and the first had by that time. */
bool process_had_left(const struct process *process, int64_t time_ns);
/* The same for the process that made the mapping. */
bool process_table_user_had_left(const struct process_table *table, const struct file_user *user,
                                 int64_t time_ns);
/* The process's own PID while it runs, and then that of its nearest ancestor that does; or 0. */
pid_t process_table_nearest_living(const struct process_table *table, const struct process *process);

/* A file that is open keeps its mount busy. So those whose users had left by that time are handed over to
 * other users, or else let go. True if there were any. */
bool process_table_let_go(struct process_table *table, int64_t time_ns);
/* As mapped_files_list_found. */
GPtrArray *process_table_list_files(const struct process_table *table);

/* Forgets the mappings of the processes that had left by that time, which no stack will need any more. */
void process_table_forget_mappings(struct process_table *table, int64_t time_ns);
/* If the pool is past its limit, forgets mappings until it is well within. Those of a living process are read
 * from /proc again when they are needed. No pointer to a mapping outlasts this. */
void process_table_keep_to_pool(struct process_table *table);
/* How many processes a sweep could forget, as of the last process_table_forget_mappings. */
size_t process_table_count_ended(const struct process_table *table);

/* Forgets the processes that had left by that time, whether or not they have been reaped. */
void process_table_sweep(struct process_table *table, int64_t time_ns);
void process_table_for_each(struct process_table *table, void (*visit)(struct process *, void *), void *data);
/* Visits only one of the processes that share their mappings. */
void process_table_for_each_space(struct process_table *table, void (*visit)(struct process *, void *),
                                  void *data);
