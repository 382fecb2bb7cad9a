/* Names Ruby's frames as its own backtraces have since 3.4. These are members of struct interpreter_reader.
 */
#pragma once

#include "runtime/runtime.h"

void ruby_name_frame(const struct described_function *function, uint64_t position, struct profile *dictionary,
                     struct frame *frame);
bool ruby_is_dispatcher(const char *name);
const char *ruby_explain_call(const struct profile *dictionary, const frame_id *frames, size_t count);
