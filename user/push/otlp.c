/* Sends profiles to an OTLP receiver over HTTP. */
#include "export/otlp.h"

#include "base/reader.h"
#include "profile/model/label_keys.h"
#include "push/parts.h"
#include "push/sink.h"

/* Far below the protocol's 64 MiB, since Pyroscope, which also takes OTLP, keeps its own limits there. */
#define REQUEST_MAX_BYTES (1 << 20)
#define REQUEST_MAX_SAMPLES 16000

enum {
    RESPONSE_PARTIAL_SUCCESS = 1,
    PARTIAL_SUCCESS_REJECTED = 1,
    PARTIAL_SUCCESS_MESSAGE = 2,
};

struct sending {
    struct endpoint *endpoint;
    struct attempt *attempt;
    size_t requests;
    GHashTable *program_keys; /* of the whole profile, so that its parts agree */
};

/* The protocol forbids a retry after any other status. */
static enum push_verdict judge(long status)
{
    return status == 429 || (status >= 502 && status <= 504) ? VERDICT_RETRY
           : status < 400                                    ? VERDICT_HOLD
                                                             : VERDICT_REFUSED;
}

/* Finds a field that is a number, or a run of bytes, in a message that has no other kind. */
static void find_field(struct reader message, unsigned field, uint64_t *number, struct reader *bytes)
{
    while (reader_left(&message)) {
        uint64_t tag = reader_varint(&message), value = reader_varint(&message);
        if (tag % 8 != 0 && tag % 8 != 2)
            return;
        struct reader slice = reader_slice(&message, tag % 8 ? value : 0);
        if (tag == field * UINT64_C(8) && number)
            *number = value;
        if (tag == field * UINT64_C(8) + 2 && bytes)
            *bytes = slice;
    }
}

/* A receiver says in a 200 answer that it dropped some of the profiles. */
static bool check_all_accepted(const struct endpoint *endpoint, const GString *answer, GError **error)
{
    struct reader partial = {0}, message = {0};
    uint64_t rejected = 0;
    find_field(reader_over(answer->str, answer->len), RESPONSE_PARTIAL_SUCCESS, NULL, &partial);
    find_field(partial, PARTIAL_SUCCESS_REJECTED, &rejected, NULL);
    find_field(partial, PARTIAL_SUCCESS_MESSAGE, NULL, &message);
    if (!rejected)
        return true;
    g_autofree char *said = endpoint_quote(endpoint, (const char *)message.data, reader_left(&message));
    return fail(error, "%s rejected %" G_GUINT64_FORMAT " of the profiles: %s", endpoint_url(endpoint),
                rejected, *said ? said : "no reason given");
}

static GBytes *encode_part(const struct profile *part, void *data)
{
    return otlp_encode(part, ((struct sending *)data)->program_keys);
}

static bool send_part(G_GNUC_UNUSED const struct profile *part, GBytes *encoded, G_GNUC_UNUSED size_t ordinal,
                      void *data, GError **error)
{
    struct sending *sending = data;
    if (sending->requests++ < sending->attempt->requests_answered)
        return true;
    g_autoptr(GString) body =
        g_string_new_len(g_bytes_get_data(encoded, NULL), (gssize)g_bytes_get_size(encoded));
    struct request request = {.path = "/v1development/profiles",
                              .content_type = "application/x-protobuf",
                              .body = body,
                              .gzip = true};
    g_auto(Response) response = {0};
    GError *cause = NULL;
    if (!endpoint_post(sending->endpoint, &request, &response, &cause))
        attempt_judge(sending->attempt, &response, judge);
    else if (!check_all_accepted(sending->endpoint, response.body, &cause))
        sending->attempt->verdict = VERDICT_REFUSED;
    return attempt_continue(sending->attempt, cause, error);
}

static bool send_profile(struct sink *sink, const struct profile *profile, G_GNUC_UNUSED int64_t number,
                         struct attempt *attempt, GError **error)
{
    static const struct part_rules rules = {.max_samples = REQUEST_MAX_SAMPLES,
                                            .max_bytes = REQUEST_MAX_BYTES,
                                            .encode = encode_part,
                                            .take = send_part};
    g_autoptr(GHashTable) program_keys = label_keys_of_programs(profile);
    struct sending sending = {
        .endpoint = ((struct http_sink *)sink)->endpoint, .attempt = attempt, .program_keys = program_keys};
    return parts_for_each(profile, &rules, &sending, error) && attempt_finish(attempt, error);
}

struct sink *otlp_sink_create(const char *url, const atomic_bool *cancel, GError **error)
{
    static const struct sink model = {.kind = "otlp", .send = send_profile};
    return http_sink_create(&model, url, cancel, error);
}
