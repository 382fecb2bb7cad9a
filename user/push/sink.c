#include "push/sink.h"

#include <string.h>

#include "base/clock.h"

#define FIRST_PAUSE_NS (500 * NS_PER_MS)
#define LONGEST_PAUSE_NS (60 * NS_PER_S)

static const struct {
    const char *prefix;
    struct sink *(*create)(const char *url, const atomic_bool *cancel, GError **error);
} kinds[] = {
    {"clickhouse=", clickhouse_sink_create},
    {"pyroscope=", pyroscope_sink_create},
    {"otlp=", otlp_sink_create},
};

struct sink *sink_create(const char *push, const atomic_bool *cancel, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (g_str_has_prefix(push, kinds[i].prefix))
            return kinds[i].create(push + strlen(kinds[i].prefix), cancel, error);
    }
    error_set(error, HEARTH_ERROR_USAGE, "a destination is clickhouse=URL, pyroscope=URL or otlp=URL");
    return NULL;
}

void sink_destroy(struct sink *sink)
{
    if (!sink)
        return;
    sink->release(sink);
    g_free(sink->address);
    g_free(sink);
}

void attempt_clear(struct attempt *attempt)
{
    g_clear_error(&attempt->refusal);
    *attempt = (struct attempt){0};
}

/* In the words of Go's server, nginx and Apache. Its status is 400, as for a bad body. */
static bool is_wrong_scheme(const struct response *response)
{
    static const char *const complaints[] = {"HTTP request to an HTTPS server",
                                             "HTTP request was sent to HTTPS port",
                                             "plain HTTP to an SSL-enabled server port"};
    for (size_t i = 0; response->status == 400 && i < G_N_ELEMENTS(complaints); i++) {
        if (strstr(response->body->str, complaints[i]))
            return true;
    }
    return false;
}

void attempt_judge(struct attempt *attempt, const struct response *response,
                   enum push_verdict (*judge)(long status))
{
    attempt->retry_after_ns = response->retry_after_ns;
    attempt->is_given_up &= response->status == attempt->status;
    attempt->status = response->status;
    if (response->misconfigured || is_wrong_scheme(response))
        attempt->verdict = VERDICT_HOLD;
    else if (!response->status)
        attempt->verdict = VERDICT_RETRY;
    else
        attempt->verdict = attempt->is_given_up ? VERDICT_REFUSED : judge(response->status);
}

bool attempt_continue(struct attempt *attempt, GError *cause, GError **error)
{
    if (cause && attempt->verdict != VERDICT_REFUSED) {
        g_propagate_error(error, cause);
        return false;
    }
    if (!cause) {
        attempt->requests_accepted++;
        attempt->is_given_up = false;
    }
    if (attempt->refusal)
        g_clear_error(&cause);
    else
        attempt->refusal = cause;
    attempt->requests_answered++;
    return true;
}

bool attempt_finish(struct attempt *attempt, GError **error)
{
    if (!attempt->refusal)
        return true;
    attempt->verdict = VERDICT_REFUSED;
    g_propagate_error(error, g_steal_pointer(&attempt->refusal));
    return false;
}

int64_t attempt_pause_ns(const struct attempt *attempt, unsigned failures)
{
    int64_t ceiling_ns = FIRST_PAUSE_NS;
    for (unsigned i = 1; i < failures && ceiling_ns < LONGEST_PAUSE_NS; i++)
        ceiling_ns = MIN(2 * ceiling_ns, LONGEST_PAUSE_NS);
    /* Hosts that failed together, or were all given the same Retry-After, must not come back together. */
    int64_t jitter_ns = (int64_t)(g_random_double() * (double)ceiling_ns / 2);
    return MAX(ceiling_ns / 2, attempt->retry_after_ns) + jitter_ns;
}
