/* What the probes on a native allocator are attached with, and what they say of sampled blocks. */
#pragma once

#include "include/capture_types.h"

#define ALLOCATOR_EVENTS (EVENT_BIT(EVENT_MALLOC) | EVENT_BIT(EVENT_INUSE))

/* A site's value: the function whose arguments it has. */
enum allocator_call {
    LIKE_MALLOC,
    LIKE_CALLOC,
    LIKE_REALLOC,
    LIKE_REALLOCARRAY,
    LIKE_MEMALIGN,
    LIKE_POSIX_MEMALIGN,
    LIKE_MMAP,
    LIKE_MREMAP,
    /* A malloc that calls none of these but mmap, so that its return matters only for a sampled block. */
    LIKE_PLAIN_MALLOC,
    /* Exceptions pass through it, so it is probed at its entry and on its return instructions. */
    LIKE_NEW,
    END_OF_NEW,
    LIKE_FREE,
    LIKE_MUNMAP,
};

/* Added to it if each argument has moved to the next one's register. */
#define ARGUMENTS_SHIFTED 0x100

struct block_key {
    __u64 process;
    __u64 address;
};

/* A RECORD_BLOCK. The tally has the block's own size and its weight. */
struct new_block {
    struct tally tally;
    __u64 address;
    __u64 is_mapping; /* then it is not among the live_blocks, since any part of it may be unmapped */
};

/* A RECORD_FREED. */
struct freed_memory {
    __u64 address;
    __u64 unmapped_bytes; /* 0 for a block of the allocator's */
};
