/* The names that runtimes know their threads by, which may be longer or newer than the kernel's. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What a sample says of its thread. */
struct sampled_thread {
    pid_t tid;
    int64_t time_ns;
    const char *comm;
    bool has_first_name;
    const char *other_name; /* or NULL */
};

/* From the words that include/runtime/thread_name.h describes, for g_free; NULL if they are not text. */
char *thread_name_text(const __u64 *words, size_t count);
