/* What the doctor says of a JVM. */
#pragma once

#include "runtime/runtime.h"

/* False if the process is none. */
bool hotspot_examine(GString *out, const struct examined_process *process);
