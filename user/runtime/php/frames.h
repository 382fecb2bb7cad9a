/* Names PHP's frames. */
#pragma once

#include "runtime/runtime.h"

void php_name_frame(const struct described_function *function, uint64_t position, struct profile *dictionary,
                    struct frame *frame);
