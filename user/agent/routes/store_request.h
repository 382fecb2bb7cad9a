/* What a request's parameters ask of the store. */
#pragma once

#include "agent/http/http.h"
#include "export/export.h"
#include "store/query.h"

enum {
    LARGEST_RESULT_BYTES = 128 << 20
};

struct time_range {
    int64_t from_unix_ns;
    int64_t to_unix_ns;
};

struct store_request {
    const char *event; /* the request's, or NULL */
    struct time_range range;
    bool compares; /* with `before` */
    struct time_range before;
    bool normalize;
    struct export_options options;
    struct filter labels; /* `where`, which the store applies */
};

/* An empty value is as good as none, and an unknown parameter is a usage error. */
struct store_request *store_request_parse(const struct http_request *request, GError **error);
void store_request_destroy(struct store_request *store_request);
DEFINE_AUTO(store_request, store_request_destroy)

/* For all events, within the memory that a request may take. */
struct store_query store_request_query(const struct store_request *store_request, struct time_range range);
