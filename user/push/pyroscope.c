/* Sends profiles to Pyroscope's push API: a pprof for each window, event and service, within its default
 * limits. */
#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/gzip.h"
#include "base/protobuf_writer.h"
#include "export/pprof.h"
#include "profile/model/label_keys.h"
#include "push/http_sink.h"
#include "push/parts.h"
#include "push/push.h"
#include "push/series.h"

#define MAX_AGE_NS (3600 * NS_PER_S)
#define LABEL_NAME_MAX_BYTES 1024
#define SERIES_SERVICE "service_name"

enum {
    REQUEST_SERIES = 1,
    SERIES_LABEL = 1,
    SERIES_SAMPLE = 2,
    PAIR_NAME = 1,
    PAIR_VALUE = 2,
    SAMPLE_PROFILE = 1,
    SAMPLE_ID = 2,
};

struct batch {
    struct sending sending;
    GString *body;
    size_t pprof_bytes; /* of the profiles in the body */
};

/* Letters, digits and `_`, not starting with a digit or with the `__` of Pyroscope's own labels. */
static char *plain_name(const char *name)
{
    bool needs_prefix = !g_ascii_isalpha(name[0]) || g_str_equal(name, LABEL_PUSHED_PART) ||
                        g_str_equal(name, LABEL_PUSHED_EVENT);
    char *plain = g_strdup_printf("%s%.*s", needs_prefix ? "x" : "", LABEL_NAME_MAX_BYTES - 1, name);
    return g_strcanon(plain, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
}

/* Grafana's own agents put the names of a pod and a container in `pod` and `container`. So does hearth where
 * it knows them, and then the IDs make way. */
static char *name_label(const struct profile *profile, label_set_id set, const char *key)
{
    static const struct {
        const char *name_key, *id_key, *id_beside_name;
    } pairs[] = {{"pod_name", "pod", "pod_uid"}, {"container_name", "container", "container_id"}};
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        if (g_str_equal(key, pairs[i].name_key))
            return g_strdup(pairs[i].id_key);
        if (g_str_equal(key, pairs[i].id_key) && profile_label(profile, set, pairs[i].name_key))
            return g_strdup(pairs[i].id_beside_name);
    }
    return plain_name(key);
}

static uint64_t group_of(const struct profile *profile, const struct sample *sample)
{
    string_id service = 0;
    profile_find_string(profile, series_service(profile, sample->labels), &service);
    return (uint64_t)sample->event << 32 | service;
}

static bool is_memory(const struct profile *part)
{
    return pprof_memory_type(profile_event(part, 0), MEASURE_BYTES);
}

static GBytes *encode_part(const struct profile *part, size_t *counted_bytes, G_GNUC_UNUSED void *data)
{
    GBytes *encoded =
        pprof_encode(part, &(struct pprof_options){.uncompressed = true, .memory_types = is_memory(part)});
    *counted_bytes = g_bytes_get_size(encoded);
    return encoded;
}

static void put_label(GString *body, const char *name, const char *value)
{
    size_t pair = protobuf_begin(body, SERIES_LABEL);
    protobuf_put_string(body, PAIR_NAME, name);
    protobuf_put_string(body, PAIR_VALUE, value);
    protobuf_end(body, pair);
}

/* The labels that all of the part's samples have, the service among them. */
static void put_shared_labels(GString *body, const struct profile *part)
{
    size_t sample_count, label_count;
    const struct sample *samples = profile_samples(part, &sample_count);
    const struct label *labels = profile_labels(part, samples[0].labels, &label_count);
    for (size_t i = 0; i < label_count; i++) {
        const char *key = profile_string(part, labels[i].key), *value = profile_string(part, labels[i].value);
        size_t sharing = 1;
        while (sharing < sample_count &&
               (samples[sharing].labels == samples[sharing - 1].labels ||
                g_strcmp0(profile_label(part, samples[sharing].labels, key), value) == 0))
            sharing++;
        if (sharing == sample_count)
            put_label(body, key, value);
    }
}

/* A UUID that is the same on each try. */
static char *identify(GBytes *encoded)
{
    XXH128_hash_t hash = XXH3_128bits(g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded));
    return g_strdup_printf("%08x-%04x-8%03x-8%03x-%012" G_GINT64_MODIFIER "x", (unsigned)(hash.high64 >> 32),
                           (unsigned)(hash.high64 >> 16 & 0xffff), (unsigned)(hash.high64 & 0xfff),
                           (unsigned)(hash.low64 >> 52), (guint64)hash.low64 & 0xffffffffffff);
}

static void put_series(GString *body, const struct profile *part, GBytes *encoded)
{
    const char *event = profile_event(part, 0)->name;
    g_autofree char *name = plain_name(g_str_equal(event, "cpu")      ? "process_cpu"
                                       : g_str_equal(event, "offcpu") ? "off_cpu"
                                       : is_memory(part)              ? "memory"
                                                                      : event);
    size_t series = protobuf_begin(body, REQUEST_SERIES);
    put_label(body, "__name__", name);
    /* Otherwise it takes some profile types for running totals, and stores their differences. */
    put_label(body, "__delta__", "false");
    put_shared_labels(body, part);
    g_autoptr(GBytes) packed = gzip_compress(g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded));
    g_autofree char *id = identify(encoded);
    size_t sample = protobuf_begin(body, SERIES_SAMPLE);
    protobuf_put_bytes(body, SAMPLE_PROFILE, g_bytes_get_data(packed, NULL), g_bytes_get_size(packed));
    protobuf_put_string(body, SAMPLE_ID, id);
    protobuf_end(body, sample);
    protobuf_end(body, series);
}

static bool flush(struct batch *batch, GError **error)
{
    struct request request = {
        .path = "/push.v1.PusherService/Push", .content_type = "application/proto", .body = batch->body};
    bool goes_on = !batch->body->len || sending_post(&batch->sending, &request, batch->pprof_bytes, error);
    g_string_truncate(batch->body, 0);
    batch->pprof_bytes = 0;
    return goes_on;
}

static bool add_part(const struct profile *part, GBytes *encoded, size_t counted_bytes, void *data,
                     GError **error)
{
    struct batch *batch = data;
    if (batch->pprof_bytes + counted_bytes > REQUEST_MAX_BYTES && !flush(batch, error))
        return false;
    put_series(batch->body, part, encoded);
    batch->pprof_bytes += counted_bytes;
    return true;
}

struct profile *pyroscope_fit_scraped(const struct profile *profile, size_t later_labels)
{
    struct series_rules series = {(char *[]){NULL}, name_label, SERIES_SERVICE, later_labels};
    struct profile *fitted = series_fit(profile, &series);
    profile_add_window(fitted, profile_time_range(profile));
    return fitted;
}

static bool send_profile(struct sink *base, const struct profile *profile, G_GNUC_UNUSED int64_t number,
                         struct attempt *attempt, GError **error)
{
    static const struct part_rules rules = {.max_samples = PROFILE_MAX_SAMPLES,
                                            .max_bytes = REQUEST_MAX_BYTES,
                                            .group = group_of,
                                            .encode = encode_part,
                                            .take = add_part};
    struct http_sink *sink = (struct http_sink *)base;
    struct series_rules series = {
        .kept_keys = sink->kept_keys, .name = name_label, .service_key = SERIES_SERVICE};
    AUTO(profile) fitted = series_fit(profile, &series);
    g_autoptr(GString) body = g_string_new(NULL);
    struct batch batch = {.sending = {.sink = sink, .attempt = attempt}, .body = body};
    return parts_for_each(fitted, &rules, &batch, error) && flush(&batch, error) &&
           attempt_finish(attempt, error);
}

struct sink *pyroscope_sink_create(const char *url, const atomic_bool *cancel, GError **error)
{
    static const struct sink model = {.kind = "pyroscope", .max_age_ns = MAX_AGE_NS, .send = send_profile};
    return http_sink_create(&model, url, cancel, error);
}
