/* The source line of an instruction, from a code object's table. The table is untrusted. */
#pragma once

#include "base/reader.h"

/* `position` is as bpf/runtime/cpython/step.h gives it. 0 if the instruction has no line. */
uint32_t cpython_line(unsigned minor_version, struct reader table, int32_t first_line, int32_t position);
