/* A server that takes HTTP POSTs: its URL, its credentials and a connection that is kept open. Certificates
 * are always verified, redirects are never followed, and no message holds a credential. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"

struct endpoint;

/* `kind` names the variables that hold the credentials (credentials.h). Only with `query_key` may the URL
 * have a query, of that one key. Once `*cancel` is true, requests end within a second; it may be NULL. */
struct endpoint *endpoint_create(const char *kind, const char *url, const char *query_key,
                                 const atomic_bool *cancel, GError **error);
void endpoint_destroy(struct endpoint *endpoint);
DEFINE_AUTO(endpoint, endpoint_destroy)

/* Without the query or a final slash. */
const char *endpoint_url(const struct endpoint *endpoint);
/* The value of the query's key, or NULL. */
const char *endpoint_query_value(const struct endpoint *endpoint);

struct request {
    const char *path; /* follows the URL, and may have a query */
    const char *content_type;
    const GString *body;
    bool gzip;
    bool is_query;           /* someone waits for the answer, which may be large and slow */
    size_t answer_max_bytes; /* more is a usage error; 0 for the usual bound */
};

typedef struct response {
    long status;        /* 0 when there was no answer */
    bool misconfigured; /* no answer, because of a certificate or a credential file */
    int64_t retry_after_ns;
    GString *body;
} Response;

void response_clear(struct response *response);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Response, response_clear)

/* True for a 2xx answer. Either way `response` is filled in, and must be cleared. */
bool endpoint_post(struct endpoint *endpoint, const struct request *request, struct response *response,
                   GError **error);

/* The start of what the server said, as one printable line, with any credential that it echoed taken out. */
char *endpoint_quote(const struct endpoint *endpoint, const char *text, size_t length);
