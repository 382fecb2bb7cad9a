/* A copy of the start of a kernel structure. One call of a helper for that costs about as much as two for
 * single members, and the members that a walk reads nearly all lie there. */
#pragma once

#include "bpf/kernel/types.h"

#define HEAD_COPY_BYTES 160

struct head_copy {
    __u64 words[HEAD_COPY_BYTES / 8];
};

/* All zero if it cannot be read. */
#define COPY_HEAD(head, pointer)                                                                             \
    ({                                                                                                       \
        __u32 whole_size = bpf_core_type_size(*(pointer));                                                   \
        bpf_probe_read_kernel(head, whole_size < HEAD_COPY_BYTES ? whole_size : HEAD_COPY_BYTES, pointer);   \
    })

/* A member of at most a word, from the copy if this kernel has it there. The verifier drops the other way. */
#define READ_MEMBER(head, pointer, member)                                                                   \
    (bpf_core_field_offset((pointer)->member) <= HEAD_COPY_BYTES - 8 ? ((typeof(pointer))(head))->member     \
                                                                     : BPF_CORE_READ(pointer, member))
