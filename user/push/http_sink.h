/* What Pyroscope and OTLP share: a profile goes in several requests, at a pace that Pyroscope's default rate
 * limit allows, since it is also the tightest of the OTLP receivers. */
#pragma once

#include "push/sink.h"

/* As Pyroscope counts them: uncompressed pprof. It never lets more than its burst, 2 MiB, pass at once. */
#define REQUEST_MAX_BYTES (1 << 20)
#define PROFILE_MAX_SAMPLES 16000

struct http_sink {
    struct sink sink;
    struct endpoint *endpoint;
    char **kept_keys; /* from HEARTH_<KIND>_KEEP_LABELS */
    int64_t next_request_ns;
};

struct sink *http_sink_create(const struct sink *model, const char *url, const atomic_bool *cancel,
                              GError **error);

/* One try at a profile. */
struct sending {
    struct http_sink *sink;
    struct attempt *attempt;
    size_t requests;
    /* Whether a 2xx answer took all. May be NULL. */
    bool (*check)(const struct endpoint *endpoint, const GString *answer, GError **error);
};

/* Posts the profile's next request, unless an earlier try had its answer. True if the next should follow. */
bool sending_post(struct sending *sending, const struct request *request, size_t pprof_bytes, GError **error);
