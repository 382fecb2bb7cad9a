/* A walk in progress, and what a walk asks of its surroundings. The walker compiles as BPF, over in_kernel.h,
 * and in user space, where the including file defines the walk_* functions declared below.
 *
 * In BPF the state lives in a map and every WALK_FUNCTION is a global function, which the verifier checks
 * once and apart from its callers. Such a function takes a struct walk and scalars, and returns an integer.
 * Calls nest at most 8 deep, of which 4 are spent on reaching walk_step. */
#pragma once

#include <stdbool.h>

#include "bpf/runtime/state.h"
#include "include/capture_types.h"
#include "include/runtime/interpreter.h"
#include "include/runtime/layout.h"

#ifdef __bpf__
#include "bpf/kernel/functions.h"
#include "bpf/kernel/head_copy.h"
#include "bpf/kernel/mapping_tree.h"

#define WALK_IS_IN_KERNEL true
#define WALK_FUNCTION(...) SCRATCH_FUNCTION(walk, __VA_ARGS__)
#define WALK_INLINE static __attribute__((always_inline, unused)) inline
/* Keeps the compiler from reasoning away a bound that the verifier needs to see. */
#define OPAQUE(variable) asm volatile("" : "+r"(variable))
/* Before a loop whose accesses are in bounds only because of how often it runs. A verifier that sums loops up
 * fails on one, and starts the whole program again. */
#define WALK_UNROLL _Pragma("unroll")
#else
#define WALK_IS_IN_KERNEL false
#define WALK_FUNCTION(type, name, ...) static __attribute__((unused)) type name(__VA_ARGS__)
#define POINTER_FUNCTION static __attribute__((unused))
#define WALK_INLINE static __attribute__((unused)) inline
#define OPAQUE(variable) ((void)0)
#define WALK_UNROLL
#endif

#define WALK_WINDOW_BYTES 1024
#define WALK_REGIONS 4
#define WALK_RULE_CACHE 512

enum region_kind {
    REGION_FILE,
    REGION_GENERATED,
    REGION_UNLOADED, /* a file that user space has not described yet */
    /* After a lookup has failed: whether the memory there is shared, as a JIT's is while it is being written.
     */
    REGION_NO_CODE,
    REGION_SHARED_DATA,
};

/* An executable mapping. */
struct code_region {
    __u64 start;
    __u64 end;
    __u64 file_offset; /* of `start` */
    struct file_table table;
    __u32 kind; /* enum region_kind */
};

/* The interpreters' loops that a walk has met. */
struct met_loops {
    __u64 first_sp; /* at the sample */
    __u32 count;
    __u32 depth;   /* of the stack, just after the latest */
    __u64 address; /* in the latest */
    /* Of the innermost: whether generated code had its frame; and r14 and r15, or x27 and x28, in which a
     * loop may keep its place. They are 0 where they are not known. */
    __u64 is_generated;
    __u64 registers[2];
    /* Some of each interpreter's code, as an address and as a native word; or 0. */
    struct interpreter_code {
        __u64 address;
        __u64 word;
    } code[INTERPRETERS];
};

#define ENGINE_STATE_BYTES 3072
#define HEAP_STATE_BYTES 128
#define HEAP_COPY_BYTES 256

/* The walk of one interpreter's frames, after that of the stack. */
struct heap_walk {
    __u64 bias; /* what the dynamic linker added to its file's addresses */
    __u64 layout[INTERPRETER_OWN_BYTES / 8];
    __u64 state[HEAP_STATE_BYTES / 8];
    __u64 copy[HEAP_COPY_BYTES / 8]; /* of the object in hand */
    struct description description;
    __u64 piece_addresses[PIECES];
};

struct walk {
    /* The frame to leave next. */
    __u64 pc;
    __u64 sp;
    __u64 fp;
    __u64 base;
    __u64 guessed_sp; /* while `sp` equals this, it is only a lower bound */
    /* The preserved registers after `base`, by index. One whose bit is in `saved` lies at saved_at[index];
     * one whose bit is in `lost` is not known; any other is still as in `registers`. */
    __u64 saved_at[UNWIND_PRESERVED_REGISTERS];
    __u32 saved;
    __u32 lost;
    /* How many of the latest frames were known exactly: interrupted, or reached by a rule outside Go. */
    __u32 exact_frames;
    /* The frame was stopped by an interrupt, a fault, a system call or a signal: `pc` is not a return
     * address, and `registers` holds. */
    __u32 interrupted;
    __u32 end; /* enum walk_end */
    /* enum stop_reason: why the walk is incomplete, should the latest step turn out to have led nowhere. */
    __u32 stop_reason;
    __u32 handed_to; /* enum walker: the one that must leave this frame */
    struct user_registers registers;

    __u64 process;
    __u64 hash;
    __u32 depth;      /* in words */
    __u32 is_private; /* some word has a meaning only within its process */

    struct code_region region; /* of the current frame */
    struct code_region recent_regions[WALK_REGIONS];
    __u32 regions_seen;

    /* enum walker: whose member of the union holds. A step that finds another here sets up its own. */
    __u32 state_owner;
    __u64 owned_start, owned_end; /* code that is that walker's, with no need to look up its mapping */
    union {
        RUNTIME_STATES
        struct heap_walk heap;
        struct jvm_lock_state jvm_locks;
        __u64 engine[ENGINE_STATE_BYTES / 8];
    };
    struct met_loops loops;
    struct jit_code jit; /* that is being left */
    struct go_state go;
    struct lock_query query; /* when a walk is used to read a lock, and no stack */

    __u64 code_before; /* the eight bytes before a return address */

    __u64 window_start;
    __u64 window[WALK_WINDOW_BYTES / 8];

    /* Kept from walk to walk: a file's number is never used again, so entries cannot go stale. */
    __u64 cached_words[WALK_RULE_CACHE];
    __u16 cached_rules[WALK_RULE_CACHE];
    __u8 cached_calls[WALK_RULE_CACHE]; /* the word was seen to end a call instruction */

#ifdef __bpf__
    __u64 mm;
    __u64 pid;
    __u64 diverted_returns; /* the kernel's list of them, or 0 */
    __u64 return_trampoline;
    __u64 pivots[MAPLE_PIVOTS];
    struct head_copy mapping_head, inode_head;
    struct missing_code missing; /* of the mapping last looked up */
    struct missing_code kept_missing;
#else
    void *environment;
#endif

    /* A record is sent from here on, so these two stay together and last. */
    struct record_header header;
    __u64 words[STACK_MAX_WORDS];
};

/* Copies the target's memory. */
WALK_INLINE bool walk_read(struct walk *walk, __u64 address, void *buffer, __u32 size);
/* May be NULL. */
WALK_INLINE const struct code_layout *walk_find_layout(struct walk *walk);

WALK_INLINE void walk_stop(struct walk *walk, enum walk_end end)
{
    if (walk->end != WALK_RUNNING)
        return;
    walk->end = end;
    if (end == WALK_NEEDS_HELP)
        walk->stop_reason = STOP_NO_TABLE;
}

WALK_INLINE __u64 walk_cache_slot(__u64 word)
{
    __u64 slot = word * 0x9e3779b97f4a7c15ULL >> 40;
    OPAQUE(slot);
    return slot & (WALK_RULE_CACHE - 1);
}

WALK_INLINE void walk_push(struct walk *walk, __u64 word)
{
    __u64 depth = walk->depth;
    OPAQUE(depth);
    if (depth >= STACK_MAX_WORDS) {
        walk_stop(walk, WALK_TRUNCATED);
        return;
    }
    walk->words[depth] = word;
    walk->depth = (__u32)depth + 1;
    walk->hash = hash_word(walk->hash, word);
}

WALK_INLINE void walk_push_private(struct walk *walk, __u64 word)
{
    walk->is_private = true;
    walk_push(walk, word);
}

/* An aligned word of the stack, or 0 if it cannot be read. Frames lie close together, and one read of a
 * window costs little more than one of a word. */
WALK_FUNCTION(__u64, walk_stack_word, struct walk *walk, __u64 address)
{
    __u64 start = address & ~(__u64)(WALK_WINDOW_BYTES - 1);
    if (!walk || !start || address % 8)
        return 0;
    if (start != walk->window_start) {
        walk->window_start = 0;
        if (!walk_read(walk, start, walk->window, WALK_WINDOW_BYTES)) {
            if (walk->stop_reason == STOP_WRONG_RULE)
                walk->stop_reason = STOP_UNREADABLE;
            return 0;
        }
        walk->window_start = start;
    }
    __u64 index = address / 8;
    OPAQUE(index);
    return walk->window[index & (WALK_WINDOW_BYTES / 8 - 1)];
}
