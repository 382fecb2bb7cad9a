/* Kubernetes' API server: where it is, what proves who is asking, and GET requests whose answers are read as
 * they arrive. Certificates are always verified, redirects are never followed, and no message holds a
 * credential. */
#pragma once

#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"

struct api_server;

/* With a `url`, the credentials are those of HEARTH_KUBERNETES_* (push/credentials.h). With NULL it is the
 * server of the cluster that hearth runs in, and the pod's service account stands in for those not set. */
struct api_server *api_server_create(const char *url, GError **error);
void api_server_destroy(struct api_server *server);
DEFINE_AUTO(api_server, api_server_destroy)

const char *api_server_url(const struct api_server *server);
/* How long it may take to answer. */
int64_t api_server_timeout_ns(const struct api_server *server);

struct api_request {
    const char *path;                /* with its query */
    int64_t duration_ns;             /* for which the answer is meant to go on, beyond the timeout */
    void (*on_accepted)(void *data); /* may be NULL */
    bool (*read)(void *data, const char *bytes, size_t size, GError **error);
    bool (*finish)(void *data, GError **error);
    void *data;
};

struct api_outcome {
    long status; /* 0 when there was no answer */
    int64_t retry_after_ns;
};

/* True if the status was 200, and all of the answer was read. For one thread at a time. */
bool api_server_get(struct api_server *server, const struct api_request *request, struct api_outcome *outcome,
                    GError **error);
/* False, at once, after api_server_cancel. */
bool api_server_pause(struct api_server *server, int64_t duration_ns);
/* From any thread: ends the present request or pause, and all later ones. */
void api_server_cancel(struct api_server *server);
