/* Names a JavaScript frame, as V8's own perf map would. */
#pragma once

#include "runtime/runtime.h"

void v8_name_frame(const struct described_function *function, uint64_t position, struct profile *dictionary,
                   struct frame *frame);
