#include "push/http_sink.h"

#include <string.h>

#include "base/clock.h"

/* Half of what Pyroscope allows a tenant. It stores a part of a request that passes the rate, and does not
 * say which. */
#define PACE_BYTES_PER_S (2 << 20)

static void release(struct sink *base)
{
    struct http_sink *sink = (struct http_sink *)base;
    endpoint_destroy(sink->endpoint);
    g_strfreev(sink->kept_keys);
}

static char **read_kept_keys(const char *kind)
{
    g_autofree char *upper = g_ascii_strup(kind, -1);
    g_autofree char *name = g_strconcat("HEARTH_", upper, "_KEEP_LABELS", NULL);
    const char *text = g_getenv(name);
    return g_strsplit_set(text ? text : "", ", ", -1);
}

struct sink *http_sink_create(const struct sink *model, const char *url, const atomic_bool *cancel,
                              GError **error)
{
    struct endpoint *endpoint = endpoint_create(model->kind, url, NULL, cancel, error);
    if (!endpoint)
        return NULL;
    struct http_sink *http = g_new(struct http_sink, 1);
    *http =
        (struct http_sink){.sink = *model, .endpoint = endpoint, .kept_keys = read_kept_keys(model->kind)};
    http->sink.address = g_strdup(endpoint_url(endpoint));
    http->sink.release = release;
    return &http->sink;
}

/* OTLP would have a client drop its data after a 500 or a 404. But Pyroscope answers 500 while its storage is
 * down, and a Collector 404 until profiles are switched on, so only a status that blames the body counts. */
static enum push_verdict judge(long status)
{
    if (status == 408 || status == 429 || status >= 500)
        return VERDICT_RETRY;
    return status == 400 || status == 413 || status == 422 ? VERDICT_REFUSED : VERDICT_HOLD;
}

/* Pyroscope has stored the series that it knew. A retry would repeat those, and hold up their later windows.
 */
static bool is_out_of_series(const struct response *response)
{
    return response->status == 429 && strstr(response->body->str, "Maximum active series limit exceeded");
}

/* As from a sign-in page, or a site that answers every path. */
static bool is_web_page(const GString *answer)
{
    const char *start = answer->str + strspn(answer->str, " \t\r\n");
    return g_ascii_strncasecmp(start, "<!doctype", strlen("<!doctype")) == 0 ||
           g_ascii_strncasecmp(start, "<html", strlen("<html")) == 0;
}

static bool post_paced(struct http_sink *sink, const struct request *request, size_t pprof_bytes,
                       struct response *response, GError **error)
{
    int64_t wait_ns = sink->next_request_ns - clock_monotonic_ns();
    if (wait_ns > 0)
        g_usleep((gulong)(wait_ns / NS_PER_US));
    bool accepted = endpoint_post(sink->endpoint, request, response, error);
    sink->next_request_ns =
        clock_monotonic_ns() + (int64_t)MIN(pprof_bytes, REQUEST_MAX_BYTES) * NS_PER_S / PACE_BYTES_PER_S;
    return accepted;
}

bool sending_post(struct sending *sending, const struct request *request, size_t pprof_bytes, GError **error)
{
    struct attempt *attempt = sending->attempt;
    const struct endpoint *endpoint = sending->sink->endpoint;
    if (sending->requests++ < attempt->requests_answered)
        return true;
    g_auto(Response) response = {0};
    GError *cause = NULL;
    if (!post_paced(sending->sink, request, pprof_bytes, &response, &cause)) {
        attempt_judge(attempt, &response, judge);
        if (is_out_of_series(&response))
            attempt->verdict = VERDICT_REFUSED;
    } else if (is_web_page(response.body)) {
        attempt->verdict = VERDICT_HOLD;
        error_set(&cause, HEARTH_ERROR_FAILED, "%s answered with a web page; is it the %s receiver's URL?",
                  endpoint_url(endpoint), sending->sink->sink.kind);
    } else if (sending->check && !sending->check(endpoint, response.body, &cause)) {
        attempt->verdict = VERDICT_REFUSED;
    }
    return attempt_continue(attempt, cause, error);
}
