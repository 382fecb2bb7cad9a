/* The members that only the search for a mapping's code reads, as forms of the structures in kernel_types.h.
 */
#pragma once

#include "bpf/kernel/types.h"

#define VM_READ 0x1
#define VM_WRITE 0x2
#define VM_MAYSHARE 0x80
#define FILE_TYPE_MASK 0170000
#define FILE_TYPE_CHARACTER_DEVICE 0020000
/* From Linux 6.13 this bit of the nanoseconds says that somebody has asked for the time. */
#define I_CTIME_QUERIED (1U << 31)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct mm_struct___program {
    unsigned long start_code, end_code;
    struct file *exe_file;
};

struct inode___links {
    unsigned int i_nlink;
};

struct inode___changed_6_1 {
    struct timespec64 i_ctime;
};

struct inode___changed_6_6 {
    struct timespec64 __i_ctime;
};

struct inode___changed_6_11 {
    __s64 i_ctime_sec;
    __u32 i_ctime_nsec;
};

#pragma clang attribute pop
