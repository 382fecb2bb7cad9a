/* Just enough decoding of machine code to follow its jumps. */
#pragma once

#include "base/reader.h"

struct flow {
    size_t length;      /* 0 if it cannot be decoded */
    bool falls_through; /* calls do */
    bool calls;
    bool jumps;       /* always or sometimes, to a place that it names */
    int64_t distance; /* of that place from the instruction's first byte */
    bool could_poll;  /* it has the form of HotSpot's safepoint poll */
};

struct flow flow_decode_x86(const uint8_t *code, size_t size);
struct flow flow_decode_arm64(const uint8_t *code, size_t size);

#ifdef __aarch64__
#define flow_decode flow_decode_arm64
#else
#define flow_decode flow_decode_x86
#endif
