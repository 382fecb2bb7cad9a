/* The code that PHP generates: opcache's for its functions, and PCRE2's for its regular expressions. */
#pragma once

#include "runtime/runtime.h"

void php_describe_jit(const struct interpreting_process *process, struct jit_code codes[JIT_CODES]);
