/* An upper bound on what an OTLP request comes to in Pyroscope, which converts each profile to a pprof of its
 * own and limits the sum of those. That is several times the request: stacks and tables are no longer shared,
 * and every sample gets a new copy of each mapping that its stack touches. */
#pragma once

#include "profile/model/profile.h"

struct otlp_size;

struct otlp_size *otlp_size_create(const struct profile *profile);
void otlp_size_destroy(struct otlp_size *size);
DEFINE_AUTO(otlp_size, otlp_size_destroy)

void otlp_size_begin_profile(struct otlp_size *size, const struct event *event);
/* `attributes` of its labels are on the sample, and the others on the resource. */
void otlp_size_add_sample(struct otlp_size *size, const struct sample *sample, size_t attributes);
size_t otlp_size_bytes(const struct otlp_size *size);
