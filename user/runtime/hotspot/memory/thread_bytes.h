/* `alloc` with no probe: each Java thread's own count of the bytes that it has allocated. */
#pragma once

#include "runtime/hotspot/jvm.h"
#include "runtime/reading.h"

struct thread_bytes;

struct thread_bytes *thread_bytes_create(void);
void thread_bytes_destroy(struct thread_bytes *counts);

/* Gives what each has allocated since the last call. The first call gives nothing, unless the JVM is new. */
void thread_bytes_read(struct thread_bytes *counts, struct jvm *jvm, const struct reading_request *request);
