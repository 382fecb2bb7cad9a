/* A jdk.ObjectAllocationSample weighs what its thread allocated since the one before. Many JDKs do not reset
 * that count when a recording begins (JDK-8307488, JDK-8362573), so the first sample of an older thread may
 * weigh its whole life. This caps those at the heaviest sample that can be trusted. */
#pragma once

#include "profile/model/profile.h"

struct jfr_weights;

struct jfr_weights *jfr_weights_create(void);
void jfr_weights_destroy(struct jfr_weights *weights);
DEFINE_AUTO(jfr_weights, jfr_weights_destroy)

/* Within a chunk these may come in any order. `sum` is the place of the sum that the bytes went into. */
void jfr_weights_note_thread_start(struct jfr_weights *weights, uint64_t thread);
void jfr_weights_note_sample(struct jfr_weights *weights, uint64_t thread, int64_t ticks, int64_t bytes,
                             size_t sum);

/* At the end of each chunk. Returns how many bytes it took from the sums. */
int64_t jfr_weights_cap(struct jfr_weights *weights, struct sample *sums);
