/* The runtimes that can say which of their own locks a sleeping thread waits for. */
#pragma once

#include "bpf/runtime/cpython/locks.h"
#include "bpf/runtime/hotspot/locks.h"
#include "bpf/runtime/ruby/locks.h"
