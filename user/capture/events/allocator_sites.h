/* Finds a native allocator's functions in a file. */
#pragma once

#include "capture/load/event_source.h"

/* As an event source's find_sites. */
void allocator_find_sites(struct object_file *object, uint64_t events, GArray *sites);
