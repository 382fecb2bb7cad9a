/* A value for each task. Tracing programs have task storage from Linux 5.13. Without it the values are in a
 * hash map by the task's address, and must be removed. */
#pragma once

#include "bpf/kernel/types.h"

#ifndef BASIC_BUILD

#define TASK_MAP(name, value_type)                                                                           \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_TASK_STORAGE);                                                             \
        __uint(map_flags, BPF_F_NO_PREALLOC);                                                                \
        __type(key, int);                                                                                    \
        __type(value, value_type);                                                                           \
    } name SEC(".maps")

static __always_inline void *task_map_find(void *map, struct task_struct *task)
{
    return bpf_task_storage_get(map, task, NULL, 0);
}

/* Makes a value of zeroes if there is none. */
static __always_inline void *task_map_get(void *map, struct task_struct *task)
{
    return bpf_task_storage_get(map, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

/* For a task that is being freed, and for a new one, which may have an earlier one's address. */
static __always_inline void task_map_forget(void *map, struct task_struct *task)
{
}

#else

#define TASK_VALUE_MAX_BYTES 576
/* In a section of its own, so that both builds have the same layout of their constants. */
const __u64 no_task_value[TASK_VALUE_MAX_BYTES / 8] SEC(".rodata.zeroes") = {0};

#define TASK_MAP(name, value_type)                                                                           \
    _Static_assert(sizeof(value_type) <= TASK_VALUE_MAX_BYTES, "a new one is copied from no_task_value");    \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_HASH);                                                                     \
        __uint(max_entries, 1); /* set by the loader */                                                      \
        __type(key, __u64);                                                                                  \
        __type(value, value_type);                                                                           \
    } name SEC(".maps")

static __always_inline void *task_map_find(void *map, struct task_struct *task)
{
    __u64 key = (__u64)task;
    return bpf_map_lookup_elem(map, &key);
}

static __always_inline void *task_map_get(void *map, struct task_struct *task)
{
    __u64 key = (__u64)task;
    void *value = bpf_map_lookup_elem(map, &key);
    if (value)
        return value;
    bpf_map_update_elem(map, &key, no_task_value, BPF_NOEXIST);
    return bpf_map_lookup_elem(map, &key);
}

static __always_inline void task_map_forget(void *map, struct task_struct *task)
{
    __u64 key = (__u64)task;
    if (bpf_map_lookup_elem(map, &key))
        bpf_map_delete_elem(map, &key);
}

#endif
