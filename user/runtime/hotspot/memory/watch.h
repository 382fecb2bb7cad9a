/* All that is read of one JVM's memory management: `pause`, `heap`, and `alloc` where it has no probes. */
#pragma once

#include "runtime/hotspot/jvm.h"
#include "runtime/runtime.h"

struct memory_watch;

/* The host and the JVM must outlive the result. `libjvm` is used during the call only. */
struct memory_watch *memory_watch_create(const struct runtime_host *host, struct jvm *jvm,
                                         struct object_file *libjvm, uint64_t load_bias);
void memory_watch_destroy(struct memory_watch *watch);

/* As the members `read` and `read_note` of struct runtime. */
bool memory_watch_read(struct memory_watch *watch, const struct reading_request *request);
void memory_watch_read_note(struct memory_watch *watch, struct reader note,
                            const struct reading_request *request);

/* What is missing and why, to follow "the JVM of process N "; or NULL. Each is given once. */
const char *memory_watch_next_trouble(struct memory_watch *watch);
