/* What the runtimes keep in a struct walk. */
#pragma once

#include "bpf/runtime/go/state.h"
#include "bpf/runtime/hotspot/lock_state.h"
#include "bpf/runtime/hotspot/state.h"
#include "include/runtime/lock.h"
#include "include/runtime/table.h"

#define STATE_MEMBER(NAME, name) struct name##_state name;
#define RUNTIME_STATES RUNTIME_MACHINES(STATE_MEMBER)
