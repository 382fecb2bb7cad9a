/* Live profiles: a request asks for the next seconds of CPU, and the recording thread cuts a slice where that
 * time starts and another where it ends. */
#pragma once

#include "profile/model/profile.h"

struct live;

/* `labels` are as for agent/slice.h, and must outlive it. */
struct live *live_create(const GPtrArray *labels, GError **error);
void live_destroy(struct live *live);

/* For a request's thread. Blocks for the duration, unless the peer of `client_fd` hangs up. Fails when too
 * many are waiting already, or when the agent stops. */
struct profile *live_record(struct live *live, int64_t duration_ns, int client_fd, GError **error);

/* The rest are for the recording thread. This descriptor is readable when the deadline has moved. */
int live_fd(const struct live *live);
/* When a cut is wanted next, on the monotonic clock. */
int64_t live_deadline_ns(struct live *live);
void live_add_slice(struct live *live, const struct profile *slice, int64_t cut_ns);
/* Fails all present and future requests. */
void live_close(struct live *live);
