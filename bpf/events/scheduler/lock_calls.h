/* Which lock a system call waits for, and whether another releases it. */
#pragma once

#include "bpf/kernel/file_locks.h"
#include "bpf/record/runtime_locks.h"
#include "bpf/record/scratch.h"
#include "bpf/unwind/in_kernel.h"
#include "include/futex_locks.h"
#include "include/lock_records.h"

#if defined(__TARGET_ARCH_x86)
#define FUTEX_SYSTEM_CALL 202
#define FLOCK_SYSTEM_CALL 73
#define FCNTL_SYSTEM_CALL 72
#define CLOSE_SYSTEM_CALL 3
#define THREAD_POINTER(task) TASK_READ(task, thread.fsbase)
#else
#define FUTEX_SYSTEM_CALL 98
#define FLOCK_SYSTEM_CALL 32
#define FCNTL_SYSTEM_CALL 25
#define CLOSE_SYSTEM_CALL 57
#define THREAD_POINTER(task) TASK_READ(task, thread.uw.tp_value)
#endif
#define CLOSE_RANGE_SYSTEM_CALL 436

#define FLOCK_UNLOCK 8
#define FCNTL_SET_LOCK 6
#define FCNTL_AWAIT_LOCK 7
#define FCNTL_SET_OFD_LOCK 37
#define FCNTL_AWAIT_OFD_LOCK 38
#define FCNTL_UNLOCKED 2

/* A LOCK_FILE's variety. Its name is the address of the struct file. */
enum file_lock_variety {
    FILE_FLOCK,
    FILE_POSIX,
    FILE_OFD,
};

struct fcntl_request {
    __u16 type, whence;
    __u64 start, length;
};

struct system_call {
    long number;
    __u64 arguments[4];
};

static __always_inline __u32 read_futex_word(const void *memory, __u64 address)
{
    __u32 word;
    bpf_probe_read_user(&word, sizeof(word), (const void *)address);
    return word;
}

static __always_inline void read_system_call(struct task_struct *task, struct system_call *call)
{
    const struct pt_regs *registers = task_registers(task);
    bool has_none = TASK_READ(task, flags) & (PF_KTHREAD | PF_IO_WORKER) || in_32_bit_system_call(task);
    call->number = has_none ? NO_SYSTEM_CALL : system_call_number(registers);
    system_call_arguments(registers, call->arguments);
}

/* Processes may map a shared futex at different addresses, so it goes by its file. 0 if it is in none. */
SCRATCH_FUNCTION(scratch, __u64, space_of_shared_futex, struct scratch *scratch, __u64 address)
{
    const struct vm_area_struct *mapping = scratch ? mapping_at(&scratch->walk, address) : NULL;
    if (!mapping || !(BPF_CORE_READ(mapping, vm_flags) & VM_MAYSHARE))
        return 0;
    return hash_word(0, (__u64)BPF_CORE_READ(mapping, vm_file, f_inode)) - BPF_CORE_READ(mapping, vm_start) +
           (BPF_CORE_READ(mapping, vm_pgoff) << settings.page_shift);
}

static __always_inline __u64 space_of_futex(struct task_struct *task, const struct futex_wait *futex)
{
    struct scratch *scratch = futex->operation & FUTEX_IS_PRIVATE ? NULL : scratch_acquire_unlabelled(task);
    __u64 space = 0;
    if (scratch) {
        scratch->walk.mm = (__u64)TASK_READ(task, mm);
        space = space_of_shared_futex(scratch, futex->address);
        scratch_release(scratch);
    }
    return space ? space : identify_process(task);
}

POINTER_FUNCTION int sight_native_lock(struct awaited_lock *lock)
{
    if (lock)
        sight_futex_lock(NULL, &lock->futex, &lock->sighting);
    return 0;
}

/* The task's memory must be the current one's. */
static __always_inline void read_futex_lock(struct task_struct *task, struct awaited_lock *lock)
{
    if (!runtime_find_lock(task, &lock->futex, &lock->sighting))
        sight_native_lock(lock);
}

/* Ranges of one file are different locks. The range is not known for a task that is not the current one. */
static __always_inline void sight_file_lock(struct task_struct *task, const struct system_call *call,
                                            bool is_current, struct lock_sighting *lock)
{
    __u32 command = call->arguments[1];
    bool is_flock = call->number == FLOCK_SYSTEM_CALL;
    if (!is_flock && command != FCNTL_AWAIT_LOCK && command != FCNTL_AWAIT_OFD_LOCK)
        return;
    const struct file *file = file_of_descriptor(task, call->arguments[0]);
    if (!file)
        return;
    struct fcntl_request request = {0};
    if (!is_flock && is_current)
        bpf_probe_read_user(&request, sizeof(request), (const void *)call->arguments[2]);
    lock->address =
        hash_word(hash_word((__u64)BPF_CORE_READ(file, f_inode) + is_flock, request.start), request.length);
    lock->name = (__u64)file;
    lock->kind = LOCK_FILE;
    lock->variety = is_flock ? FILE_FLOCK : command == FCNTL_AWAIT_LOCK ? FILE_POSIX : FILE_OFD;
}

/* A process's POSIX locks never block one another. */
static __always_inline __u32 find_file_owner(const struct task_struct *task, const struct lock_sighting *lock)
{
    return sole_locker_of_file(lock->name, lock->variety == FILE_FLOCK,
                               lock->variety == FILE_POSIX ? TASK_READ(task, tgid) : 0);
}

/* For a task that is asleep, or about to be. */
static __always_inline void find_awaited_lock(struct task_struct *task, bool is_current,
                                              struct awaited_lock *lock)
{
    struct system_call call;
    read_system_call(task, &call);
    lock->sighting = (struct lock_sighting){0};
    lock->futex = (struct futex_wait){0};
    lock->space = lock->was_released = 0;
    if (call.number == FLOCK_SYSTEM_CALL || call.number == FCNTL_SYSTEM_CALL)
        sight_file_lock(task, &call, is_current, &lock->sighting);
    if (call.number != FUTEX_SYSTEM_CALL || !futex_command_waits(call.arguments[1]))
        return;
    lock->futex.address = call.arguments[0];
    lock->futex.operation = call.arguments[1];
    lock->futex.value = call.arguments[2];
    lock->futex.has_timeout = call.arguments[3] != 0;
    lock->futex.thread_pointer = THREAD_POINTER(task);
    lock->futex.stack_pointer = TASK_READ(task_registers(task), sp);
    if (is_current)
        read_futex_lock(task, lock);
    else
        lock->sighting.kind = LOCK_UNREAD;
    if (lock->sighting.kind != LOCK_NONE)
        lock->space = space_of_futex(task, &lock->futex);
}

/* A waiter that is woken and loses the file to another wakes those that queued behind it, so the call must
 * be one that unlocks. */
static __always_inline bool unlocks_file(const struct system_call *call)
{
    __u32 command = call->arguments[1];
    if (call->number == FLOCK_SYSTEM_CALL)
        return command & FLOCK_UNLOCK;
    if (call->number != FCNTL_SYSTEM_CALL)
        return call->number == CLOSE_SYSTEM_CALL || call->number == CLOSE_RANGE_SYSTEM_CALL;
    bool sets_lock = command == FCNTL_SET_LOCK || command == FCNTL_AWAIT_LOCK ||
                     command == FCNTL_SET_OFD_LOCK || command == FCNTL_AWAIT_OFD_LOCK;
    return sets_lock && (__u16)read_futex_word(NULL, call->arguments[2]) == FCNTL_UNLOCKED;
}

/* Whether the current task, which is waking a waiter, does so by releasing its lock. Otherwise it has sent a
 * signal, or is a waiter too. `futex_address` is 0 for a file. */
__noinline int is_releasing(__u64 futex_address, __u64 process_space)
{
    struct task_struct *task = current_task();
    struct system_call call;
    read_system_call(task, &call);
    if (!futex_address)
        return unlocks_file(&call) || is_closing_all_files(task);
    __u32 command = call.arguments[1] & FUTEX_COMMAND_MASK;
    if (call.number != FUTEX_SYSTEM_CALL ||
        (command != FUTEX_COMMAND_WAKE && command != FUTEX_COMMAND_WAKE_BITSET &&
         command != FUTEX_COMMAND_WAKE_OP && command != FUTEX_COMMAND_UNLOCK_PI))
        return false;
    __u64 compared_bits = identify_process(task) == process_space ? ~0ULL : (1ULL << settings.page_shift) - 1;
    return !((call.arguments[0] ^ futex_address) & compared_bits);
}
