/* Sends profiles to an OTLP receiver over HTTP. */
#include "export/otlp.h"

#include "base/reader.h"
#include "profile/model/label_keys.h"
#include "push/http_sink.h"
#include "push/parts.h"
#include "push/series.h"

#define KEY_MAX_CHARACTERS 250

enum {
    RESPONSE_PARTIAL_SUCCESS = 1,
    PARTIAL_SUCCESS_REJECTED = 1,
    PARTIAL_SUCCESS_MESSAGE = 2,
};

struct upload {
    struct sending sending;
    GHashTable *program_keys; /* of the whole profile, so that its parts agree */
};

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

/* Pyroscope keeps names that begin with `__` for itself, and makes its service_name of service.name. */
static char *name_label(G_GNUC_UNUSED const struct profile *profile, G_GNUC_UNUSED label_set_id set,
                        const char *key)
{
    if (g_str_equal(key, "service_name"))
        return g_strdup("service.name");
    bool needs_prefix = g_str_has_prefix(key, "__") || g_str_equal(key, LABEL_PUSHED_PART) ||
                        g_str_equal(key, LABEL_PUSHED_EVENT);
    g_autofree char *start = g_utf8_substring(key, 0, MIN(g_utf8_strlen(key, -1), KEY_MAX_CHARACTERS));
    return g_strconcat(needs_prefix ? "x" : "", start, NULL);
}

static GBytes *encode_part(const struct profile *part, size_t *counted_bytes, void *data)
{
    GBytes *encoded = otlp_encode(part, ((struct upload *)data)->program_keys, counted_bytes);
    *counted_bytes = MAX(*counted_bytes, g_bytes_get_size(encoded));
    return encoded;
}

static bool send_part(G_GNUC_UNUSED const struct profile *part, GBytes *encoded, size_t counted_bytes,
                      void *data, GError **error)
{
    g_autoptr(GString) body =
        g_string_new_len(g_bytes_get_data(encoded, NULL), (gssize)g_bytes_get_size(encoded));
    struct request request = {.path = "/v1development/profiles",
                              .content_type = "application/x-protobuf",
                              .body = body,
                              .gzip = true};
    return sending_post(&((struct upload *)data)->sending, &request, counted_bytes, error);
}

static bool send_profile(struct sink *base, const struct profile *profile, G_GNUC_UNUSED int64_t number,
                         struct attempt *attempt, GError **error)
{
    static const struct part_rules rules = {.max_samples = PROFILE_MAX_SAMPLES,
                                            .max_bytes = REQUEST_MAX_BYTES,
                                            .encode = encode_part,
                                            .take = send_part};
    struct http_sink *sink = (struct http_sink *)base;
    AUTO(profile)
    fitted = series_fit(profile, &(struct series_rules){.kept_keys = sink->kept_keys, .name = name_label});
    g_autoptr(GHashTable) program_keys = label_keys_of_programs(fitted);
    struct upload upload = {{.sink = sink, .attempt = attempt, .check = check_all_accepted}, program_keys};
    return parts_for_each(fitted, &rules, &upload, error) && attempt_finish(attempt, error);
}

struct sink *otlp_sink_create(const char *url, const atomic_bool *cancel, GError **error)
{
    static const struct sink model = {.kind = "otlp", .send = send_profile};
    return http_sink_create(&model, url, cancel, error);
}
