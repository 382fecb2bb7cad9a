/* Loops that are too long for the verifier to follow round by round. bpf_loop came with Linux 5.17. Without
 * it they are two short loops, one in the other, and the inner one is a global function. */
#pragma once

#include "bpf/kernel/atomics.h"
#include "bpf/kernel/functions.h"

#ifndef BASIC_BUILD

/* Defines `void name(struct TAG *state)`, which calls `step(state)` until that returns true, but not much
 * more than `most` times. The state has at most 64 bytes, and no pointer that the verifier must know for one.
 */
#define DEFINE_LOOP(name, tag, step, most)                                                                   \
    static long name##_round(__u64 index, void *state)                                                       \
    {                                                                                                        \
        return step(state);                                                                                  \
    }                                                                                                        \
    static __always_inline void name(struct tag *state)                                                      \
    {                                                                                                        \
        bpf_loop(most, name##_round, state, 0);                                                              \
    }

/* The same for a step that is a SCRATCH_FUNCTION. It adds one to the depth of calls.
 *
 * The verifier must see that a callback returns 0 or 1, and knows nothing of a global function's result. The
 * compiler does, and would drop the comparison. */
#define DEFINE_SCRATCH_LOOP(name, tag, step, most)                                                           \
    static long name##_round(__u64 index, void *context)                                                     \
    {                                                                                                        \
        long stopped = step(*(struct tag **)context);                                                        \
        barrier_var(stopped);                                                                                \
        return stopped != 0;                                                                                 \
    }                                                                                                        \
    static __always_inline void name(struct tag *state)                                                      \
    {                                                                                                        \
        bpf_loop(most, name##_round, &state, 0);                                                             \
    }

#else

#define INNER_ROUNDS 128
/* Programs interrupt and preempt one another. */
#define LOOP_SLOTS 16

struct loop_slot {
    __u64 busy;
    __u64 state[8];
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, LOOP_SLOTS);
    __type(key, __u32);
    __type(value, struct loop_slot);
} loop_slots SEC(".maps");

static __always_inline struct loop_slot *loop_slot_at(__u32 slot)
{
    return bpf_map_lookup_elem(&loop_slots, &slot);
}

__noinline __u32 claim_loop_slot(void)
{
    for (__u32 slot = 0; slot < LOOP_SLOTS; slot++) {
        struct loop_slot *room = loop_slot_at(slot);
        if (room && try_claim(&room->busy))
            return slot;
    }
    return LOOP_SLOTS;
}

/* Whether `call` returned nonzero within so many rounds. */
#define REPEAT(rounds, call)                                                                                 \
    ({                                                                                                       \
        __u32 left = (rounds);                                                                               \
        _Pragma("nounroll") while (left && !(call)) left--;                                                  \
        left != 0;                                                                                           \
    })

#define DEFINE_LOOP(name, tag, step, most)                                                                   \
    _Static_assert(sizeof(struct tag) <= sizeof((struct loop_slot){}.state), "it is copied there");          \
    __noinline int name##_round(__u32 slot)                                                                  \
    {                                                                                                        \
        struct loop_slot *room = loop_slot_at(slot);                                                         \
        return !room || step((struct tag *)room->state);                                                     \
    }                                                                                                        \
    __noinline int name##_rounds(__u32 slot)                                                                 \
    {                                                                                                        \
        return REPEAT(INNER_ROUNDS, name##_round(slot));                                                     \
    }                                                                                                        \
    static __always_inline void name(struct tag *state)                                                      \
    {                                                                                                        \
        __u32 slot = claim_loop_slot();                                                                      \
        struct loop_slot *room = loop_slot_at(slot);                                                         \
        if (!room)                                                                                           \
            return;                                                                                          \
        *(struct tag *)room->state = *state;                                                                 \
        (void)REPEAT((most) / INNER_ROUNDS + 1, name##_rounds(slot));                                        \
        *state = *(struct tag *)room->state;                                                                 \
        release_claim(&room->busy);                                                                          \
    }

#define DEFINE_SCRATCH_LOOP(name, tag, step, most)                                                           \
    SCRATCH_FUNCTION(tag, int, name##_rounds, struct tag *state)                                             \
    {                                                                                                        \
        return REPEAT(INNER_ROUNDS, step(state));                                                            \
    }                                                                                                        \
    static __always_inline void name(struct tag *state)                                                      \
    {                                                                                                        \
        (void)REPEAT((most) / INNER_ROUNDS + 1, name##_rounds(state));                                       \
    }

#endif
