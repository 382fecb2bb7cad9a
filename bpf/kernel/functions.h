/* Functions that take pointers. A global function is verified once and apart from its callers, but before
 * Linux 5.12 it takes only scalars. One that does so needs no more than __noinline. */
#pragma once

#include "bpf/kernel/types.h"

#ifndef BASIC_BUILD

/* Begins a function whose first parameter is a `struct TAG *` into a CPU's scratch space, and whose others
 * are scalars. */
#define SCRATCH_FUNCTION(tag, type, name, ...) __noinline type name(__VA_ARGS__)

/* Marks a function with any other pointers. The basic build has it verified anew for each call, so it should
 * be short. */
#define POINTER_FUNCTION __noinline

/* Begins a function whose first parameter is a task that it reads only with TASK_READ, and whose others are
 * scalars. It is for a rare path, whose branches older verifiers would multiply with its caller's. */
#define TASK_FUNCTION(type, name, ...) static __always_inline type name(__VA_ARGS__)

#else

#define POINTER_FUNCTION static __noinline

/* The global function is passed the number of the scratch's slot, and looks the pointer up again. */
#define SCRATCH_FUNCTION(tag, type, name, ...)                                                               \
    static __always_inline struct tag *tag##_in_slot(__u32 slot);                                            \
    static __always_inline __u32 slot_of_##tag(const struct tag *part);                                      \
    static __always_inline type name##_body(__VA_ARGS__);                                                    \
    __noinline type name##_by_slot(__u32 slot SCALARS(__u64, __VA_ARGS__))                                   \
    {                                                                                                        \
        struct tag *part = tag##_in_slot(slot);                                                              \
        return part ? name##_body(part SCALARS(, __VA_ARGS__)) : 0;                                          \
    }                                                                                                        \
    static __always_inline type name(struct tag *part SCALARS(__u64, __VA_ARGS__))                           \
    {                                                                                                        \
        return part ? name##_by_slot(slot_of_##tag(part) SCALARS(, __VA_ARGS__)) : 0;                        \
    }                                                                                                        \
    static __always_inline type name##_body(__VA_ARGS__)

#define TASK_FUNCTION(type, name, ...)                                                                       \
    static __always_inline type name##_body(__VA_ARGS__);                                                    \
    __noinline type name##_by_address(__u64 task SCALARS(__u64, __VA_ARGS__))                                \
    {                                                                                                        \
        return name##_body((struct task_struct *)task SCALARS(, __VA_ARGS__));                               \
    }                                                                                                        \
    static __always_inline type name(struct task_struct *task SCALARS(__u64, __VA_ARGS__))                   \
    {                                                                                                        \
        __u64 address;                                                                                       \
        bpf_probe_read_kernel(&address, sizeof(address), &task);                                             \
        return name##_by_address(address SCALARS(, __VA_ARGS__));                                            \
    }                                                                                                        \
    static __always_inline type name##_body(__VA_ARGS__)

/* ", type a, type b": one for each parameter after the first. */
#define SCALARS(type, ...) SIXTH(__VA_ARGS__, SCALARS_4, SCALARS_3, SCALARS_2, SCALARS_1, SCALARS_0, )(type)
#define SIXTH(first, second, third, fourth, fifth, sixth, ...) sixth
#define SCALARS_0(type)
#define SCALARS_1(type) , type a
#define SCALARS_2(type) SCALARS_1(type), type b
#define SCALARS_3(type) SCALARS_2(type), type c
#define SCALARS_4(type) SCALARS_3(type), type d

#endif
