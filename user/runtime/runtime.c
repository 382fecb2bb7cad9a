#include "runtime/runtime.h"

#define ROW_ADDRESS(NAME, name) &name##_runtime,
const struct runtime *const runtime_table[RUNTIME_ROWS] = {RUNTIME_TABLE(ROW_ADDRESS)};
