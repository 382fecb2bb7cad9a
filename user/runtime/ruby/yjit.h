/* YJIT's code keeps the control frames up to date. It has one native frame for each time that the loop or its
 * core enters it, however many methods it then calls. */
#pragma once

#include "runtime/runtime.h"

void ruby_describe_jit(const struct interpreting_process *process, struct jit_code codes[JIT_CODES]);
