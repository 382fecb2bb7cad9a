/* Python's frames, as struct interpreter_reader asks for them. */
#pragma once

#include "runtime/runtime.h"

void cpython_name_frame(const struct described_function *function, uint64_t position,
                        struct profile *dictionary, struct frame *frame);
const char *cpython_explain_call(const struct profile *dictionary, const frame_id *frames, size_t count);
