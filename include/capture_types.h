/* What the BPF programs and their loader say to each other. */
#pragma once

#include "include/events.h"
#include "include/sampling.h"
#include "include/stack_word.h"
#include "include/stop_reason.h"
#include "include/unwind_tree.h"

#define TASK_NAME_BYTES 16

#define WAIT_EVENTS                                                                                          \
    (EVENT_BIT(EVENT_OFFCPU) | EVENT_BIT(EVENT_RUNQ) | EVENT_BIT(EVENT_WAKEUP) | EVENT_BIT(EVENT_LOCK))
#define SCHEDULER_EVENTS (WAIT_EVENTS | EVENT_BIT(EVENT_SWITCHES))
#define COUNTER_EVENTS EVENT_BITS(EVENT_LLC_MISSES, EVENT_INSTRUCTIONS + 1)
/* Those that runtimes may give readings of. */
#define READ_EVENTS (EVENT_BIT(EVENT_ALLOC) | EVENT_BIT(EVENT_PAUSE) | EVENT_BIT(EVENT_HEAP))
#define TRANSFER_EVENTS                                                                                      \
    (EVENT_BIT(EVENT_TCP_ACCEPT) | EVENT_BIT(EVENT_TCP_SEND) | EVENT_BIT(EVENT_TCP_RECEIVE))

/* IDs below STACK_FIRST_HASH name no record. */
enum stack_id {
    STACK_NONE,
    STACK_LOST_MAP_FULL,
    STACK_LOST_MAP_BUSY,
    STACK_LOST_RING_FULL,
    STACK_LOST_WALK_FAILED,
    STACK_LOST_RECURSION,
    STACK_LOST_THROTTLED,
    STACK_NOT_SAMPLED,
    STACK_FIRST_HASH = 16,
};

enum walk_end {
    WALK_RUNNING,
    WALK_WHOLE,
    WALK_INCOMPLETE,
    WALK_TRUNCATED,
    WALK_NEEDS_HELP, /* it met code of which user space has said nothing yet */
};

/* PIDs are those of hearth's own namespace, and 0 for a task outside it. */
struct thread_identity {
    __u64 process; /* a hash of PID, start time and exec count */
    __u64 cgroups; /* the ID of a RECORD_CGROUPS, if the settings ask for them */
    __u32 pid;
    __u32 tid;
    char process_name[TASK_NAME_BYTES];
    char thread_name[TASK_NAME_BYTES];
};

/* The meaning of a count's `detail`, by event. wakeup has the ID of a RECORD_WAKER or a waker_detail. */
enum wait_state { /* offcpu */
    WAIT_INTERRUPTIBLE,
    WAIT_UNINTERRUPTIBLE,
    WAIT_IDLE,
    WAIT_STOPPED,
    WAIT_STATES,
};

enum runq_detail {
    RUNQ_THROTTLED = 1,
    RUNQ_NEW_THREAD = 2,
};

enum waker_detail {
    WAKER_UNKNOWN,
    WAKER_NOT_YET,
};

enum switch_detail {
    SWITCH_INVOLUNTARY,
    SWITCH_VOLUNTARY,
};

enum task_detail {
    TASK_IS_STOPPED,
    TASK_IS_RUNNING,
};

enum fault_detail {
    FAULT_MINOR,
    FAULT_MAJOR,
};

enum disk_operation { /* disk: the kernel's device number, shifted by DISK_DEVICE_SHIFT, plus one of these */
    DISK_READ,
    DISK_WRITE,
    DISK_FLUSH,
    DISK_DISCARD,
    DISK_OTHER,
};
#define DISK_DEVICE_SHIFT 8

enum connect_result { /* tcp-connect: the ID of a RECORD_PEER, plus one of these */
    CONNECT_PENDING,
    CONNECT_ESTABLISHED,
    CONNECT_FAILED,
};
enum connection_origin { /* tcp-send and tcp-receive */
    ORIGIN_NOT_KNOWN,
    ORIGIN_OPENED,
    ORIGIN_ACCEPTED,
};
/* The low bits of every ID are zero. */
#define ID_SPARE_BITS 3ULL

/* What a tally's values are. */
enum tally_basis {
    BASIS_EXACT,
    BASIS_SCALED,   /* they stand for occurrences that no program saw, too */
    BASIS_ESTIMATE, /* multiplied by a weight: they only say what share of a total the stack gets */
    BASIS_TOTAL,    /* of an account, to be shared out */
};

struct count_key {
    struct thread_identity thread;
    __u64 user_stack;
    __u64 kernel_stack;
    __u64 detail;
    __u32 event;
    __u32 basis; /* enum tally_basis */
};

struct count_value {
    __u64 count;
    __u64 time_ns;
    __u64 bytes;
    __u64 first_ns; /* a moment at which the thread's PID meant this process */
};

struct tally {
    struct count_key key;
    struct count_value value;
    __u64 started_ns; /* of a wait, an I/O or a connect that is told of singly; else 0 */
    __u64 weight;     /* of an I/O or a connect that is under way */
};

/* An account of EVENT_OFFCPU serves runq too. Its detail is an enum wait_state, and what its waits count for.
 */
#define WAIT_ACCOUNT_STATE 0xffU
#define WAIT_ACCOUNT_BLOCKED 0x100U
#define WAIT_ACCOUNT_RUNQ 0x200U
#define WAIT_ACCOUNT_LOCK 0x400U

/* See bpf/record/accounts.h. */
struct account {
    __u64 key;                     /* 0 in a free slot */
    struct thread_identity thread; /* the first to use it */
    __u64 first_ns;
    __u64 event;
    __u64 detail;
    __u64 settled_at;
    struct sizes left_to_chance;
    struct sampler sampler;
};

enum record_kind {
    RECORD_USER_STACK,   /* words */
    RECORD_KERNEL_STACK, /* return addresses */
    RECORD_WAKER,        /* struct waker_record */
    RECORD_PEER,         /* struct peer */
    RECORD_CGROUPS,      /* see CGROUP_PATHS_MAX_BYTES */
    RECORD_THREAD_NAME,  /* see include/runtime/thread_name.h */
    RECORD_NAME_WANTED,  /* nothing: the programs cannot read this thread's name from its runtime */
    RECORD_DESCRIPTION,  /* see include/runtime/interpreter.h */
    RECORD_HEAP_FRAMES,  /* words, of which only the interpreters' lists count: a raw stack's */
    RECORD_RAW_STACK,    /* struct raw_stack, then the bytes */
    RECORD_TALLY,        /* struct tally, which found no place in the count map */
    RECORD_WAIT,         /* struct tally: one whole wait, as a wakeup */
    RECORD_BLOCK,        /* struct new_block, of include/allocator.h */
    RECORD_FREED,        /* struct freed_memory */
    RECORD_RUNTIME_NOTE, /* struct tally, for its thread and event, and then what a runtime's probe saw */
    RECORD_TURN,         /* this and the next two: see include/turns.h */
    RECORD_TICK,
    RECORD_WAKING_THREAD, /* struct thread_identity */
    RECORD_LOCK_WAIT,     /* this and the next two: see include/lock_records.h */
    RECORD_HOLD,
    RECORD_OWNER,
    RECORD_MAP_FILLING, /* nothing: asks for a drain */
};

/* What a user stack says of its runtime's name for the thread: one of these, or a RECORD_THREAD_NAME's ID. */
enum stack_thread_name {
    THREAD_NAME_UNREAD,
    THREAD_NAME_FIRST, /* the one that user space read; so threads that keep theirs share their stacks */
};

/* Opens every record in the rings. */
struct record_header {
    __u64 id;
    __u64 time_ns;
    __u64 process;
    __u64 thread_name; /* for a user stack, raw or not */
    __u32 pid;
    __u32 tid;
    __u32 kind;
    __u16 end;         /* enum walk_end, for a user stack */
    __u16 stop_reason; /* enum stop_reason, for one that is incomplete */
};

struct waker {
    __u64 user_stack;
    __u64 kernel_stack;
    char name[TASK_NAME_BYTES];
};

struct waker_record {
    struct waker waker;
    char thread_name[TASK_NAME_BYTES];
    __u64 tid; /* 0 unless a runtime names the thread, so that others with one name share their record */
};

struct peer {
    __u8 address[16]; /* IPv4 as ::ffff:a.b.c.d */
    __u64 port;
};

/* A RECORD_CGROUPS is strings that each end in a zero. For each hierarchy: its version's digit followed by
 * its name, if it has one; the names on the cgroup's path, innermost first; and an empty string. */
#define CGROUP_PATHS_MAX_BYTES 8192

/* By DWARF number. */
struct user_registers {
    __u64 general[32];
    __u64 pc;
    __u64 thread_pointer;
    __u64 in_system_call;
    /* The stack that the thread began on, wherever it runs now. */
    __u64 own_stack_start;
    __u64 own_stack_end;
};

/* A stack of more than RAW_STACK_MAX_BYTES is sent as this much of its inner end and the rest of its outer
 * end. The middle follows if it can be afforded, in larger chunks. */
#define RAW_STACK_INNER_BYTES (96ULL * 1024)
#define RAW_STACK_MIDDLE_CHUNK_BYTES (32ULL * 1024)
#define RAW_STACK_MAX_MIDDLE_BYTES (2ULL << 20)
#define RAW_STACK_CHUNK_BYTES 2048
#define RAW_STACK_MAX_BYTES (128 * 1024)
/* Below the stack pointer, x86-64 code may still keep saved registers. */
#define RED_ZONE_BYTES 128

/* A piece of memory outside the stack, copied at the same moment. */
struct far_window {
    __u64 start; /* 0 if it could not be read */
    __u8 bytes[1024];
};

/* The stack's bytes follow, and then the far windows. */
struct raw_stack {
    struct user_registers registers;
    __u64 start;        /* the address of the first byte */
    __u64 stack_bytes;  /* that follow; the record may have room to spare */
    __u64 middle_bytes; /* between the two ends */
    __u64 far_window_count;
    __u64 heap_frames;     /* the ID of a RECORD_HEAP_FRAMES, or 0 */
    __u64 missing_address; /* the code at which the walk stopped */
    struct missing_code missing;
};

/* Waits are reported singly if they are among the longest of all, or of their stack in their thread. */
#define LISTED_WAITS_OF_ALL 100
#define LISTED_WAITS_BY_STACK 10
#define SHORTEST_LISTED_WAIT_NS 10000

/* What the task iterator writes for each thread that is off the CPU. */
struct sleeper {
    struct tally tally; /* for thread, stacks and time */
    __u64 blocked_ns;   /* not charged before */
    __u64 runq_ns;
    __u64 whole_blocked_ns; /* since the wait began */
    __u64 started_ns;
    __u64 waker;
    __u32 state;  /* enum wait_state */
    __u32 runq;   /* enum runq_detail */
    __u64 weight; /* of the above */
    /* The user stack's ID is new, and user space defines it from what follows. Otherwise the record ends
     * here. */
    __u64 needs_walk;
    __u64 switches; /* voluntary and involuntary; while it stays the same, the thread has not run */
    __u64 stack_top;
    struct user_registers registers;
};

struct still_asleep {
    __u64 tid;
    __u64 switches;
};

enum target_scope {
    SCOPE_MACHINE,
    SCOPE_PROCESSES,
    SCOPE_CGROUP,
};

#define CGROUP_UNIFIED (-1)
#define NO_SYSTEM_CALL (-1)

enum socket_call {
    CALL_OTHER,
    CALL_ACCEPT,
    CALL_SEND,            /* the descriptor is the first argument, and the result is in bytes */
    CALL_RECEIVE,         /* likewise, with no flags */
    CALL_RECEIVE_FROM,    /* flags in the fourth argument */
    CALL_RECEIVE_MESSAGE, /* flags in the third */
    CALL_SEND_MANY,
    CALL_RECEIVE_MANY,
    CALL_SPLICE,
};
#define SYSTEM_CALL_LIMIT 512

/* Fixed before the programs are loaded, so that the verifier drops what is not needed. */
struct settings {
    __u64 events; /* EVENT_BIT of each that was asked for */
    __u64 cgroup_id;
    __u64 min_wait_ns;
    __u32 scope;            /* enum target_scope */
    __s32 cgroup_subsystem; /* of a version 1 hierarchy, or CGROUP_UNIFIED */
    __u32 pid_namespace;    /* hearth's, by inode number; 0 for the first one */
    __u32 page_shift;
    __u32 wait_states; /* a bit for each enum wait_state that counts */
    __u32 count_drain_level;
    __u32 account_slots;      /* in each table; a power of two */
    __u32 accounts_by_thread; /* and not by process */
    __u32 record_wake_bytes;
    __u32 with_children; /* the descendants that the wanted processes have already */
    __u32 lists_waits;
    __u32 keeps_timeline;
    __u32 timeline_ring_bytes; /* how full the ring may be for its records */
    __u32 probes_pauses;
    __u32 names_cgroups;
    __u32 has_sched_exit;
    __u32 spares_system_calls; /* the ends of system calls are watched only in slices, with tcp-accept */
    struct file_table vdso;
    /* For each tracepoint slot: the one system call that it counts, or NO_SYSTEM_CALL. */
    __s32 tracepoint_calls[TRACEPOINT_SLOTS];
    __u8 socket_calls[SYSTEM_CALL_LIMIT]; /* enum socket_call, by number */
};

/* Changed by user space while the programs run. */
struct controls {
    __u64 events;         /* those now counted */
    __u64 waits_since_ns; /* what a thread remembers of a wait that began earlier is stale */
    __u64 waits_until_ns; /* the end of a slice of recording, once that has come */
    __u64 cpu_period_ns;
    __u64 cpu_weight;
    __u64 sliced_call_weight; /* how many calls one that is seen in such a slice stands for */
    struct budget budgets[BUDGET_KINDS];
    __u64 second_accounts_in_use;
    __u64 kept_wait_ns;       /* a wait this long has its stack whatever the budget */
    __u64 long_wait_ns;       /* waits from this long on are among the longest of all */
    __u64 youngest_walked_ns; /* the sleeper scan leaves a deferred wait younger than this to its own end */
    __u64 is_last_scan;
    __u64 is_resuming; /* during the first scan of any slice but the first */
};

enum lost_place {
    LOST_NO_SCRATCH,
    LOST_NO_ROOM,
    LOST_SKIPPED, /* the kernel did not run a program */
    LOST_PLACES,
};

/* Changed by the programs. */
struct gauges {
    __s64 live_processes;
    __u64 counts_added;    /* entries in the count map in use */
    __u64 accounts_opened; /* likewise */
    __u64 untracked_processes;
    /* Occurrences that could not be kept even under their thread. */
    struct count_value lost[EVENT_CODES][LOST_PLACES];
    /* Occurrences that are counted under their stacks, but whose time or bytes are not. */
    __u64 unmeasured[EVENT_CODES][LOST_PLACES];
    __u64 unsent_waits; /* RECORD_WAIT, for which the ring had no room */
    __u64 unsent_ticks; /* likewise RECORD_TICK */
    __u64 merged_long_turns;
    __u64 unsent_frees;    /* likewise RECORD_FREED */
    __u64 probed_stack_ns; /* spent on the stacks of sampled blocks */
    __u64 probed_cpu_ns;   /* of the threads that allocate, from their first call to their latest */
};

struct fault_cpu {
    __u64 finished; /* by any task; the loader compares it with the perf events' own counts */
    __u64 offset;   /* from a per-CPU pointer to this CPU's copy */
};

struct wanted_process {
    __u32 after_exec;
};

struct identify_request {
    __u64 address; /* of a mapping, or 0 for the descriptor's own file */
    __u64 fd;
    struct file_identity identity;
};

struct describe_request {
    __u64 address;
    char text[640]; /* the kernel's longest name, 512 bytes, with offset, size and module */
};
