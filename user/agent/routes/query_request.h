/* What a request's parameters ask of a source. */
#pragma once

#include "agent/http/http.h"
#include "agent/source/source.h"
#include "export/export.h"

enum {
    LARGEST_RESULT_BYTES = 128 << 20
};

struct query_request {
    const char *event; /* the request's, or NULL */
    const char *by;    /* likewise: the label whose values' costs are asked for */
    /* Both are for all events, within the memory that a request may take. */
    struct source_query selection, baseline;
    bool compares;   /* with the baseline */
    bool per_second; /* which is then scaled to the selection's time and hosts */
    bool normalize;
    struct export_options options;
    struct filter labels, baseline_labels; /* hold the queries' conditions */
};

/* An empty value is as good as none, and an unknown parameter is a usage error. */
struct query_request *query_request_parse(const struct http_request *request, GError **error);
void query_request_destroy(struct query_request *asked);
DEFINE_AUTO(query_request, query_request_destroy)
