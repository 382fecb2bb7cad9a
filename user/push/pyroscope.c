/* Sends profiles to Pyroscope's push API: a pprof for each window, event and service, within its default
 * limits. */
#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/gzip.h"
#include "base/protobuf_writer.h"
#include "export/pprof.h"
#include "profile/model/copier.h"
#include "profile/model/label_keys.h"
#include "push/parts.h"
#include "push/sink.h"

/* A profile may have 4 MiB, but the rate limiter's burst is 2 MiB, and it never lets a larger one pass. */
#define PROFILE_MAX_BYTES (1 << 20)
#define PROFILE_MAX_SAMPLES 16000
#define MAX_DEPTH 1000
#define MAX_AGE_NS (3600 * NS_PER_S)
/* A sample's labels join those of its series, which may have 30. The rest is for ours and the server's. */
#define SAMPLE_MAX_LABELS 24
#define LABEL_NAME_MAX_BYTES 1024
#define LABEL_VALUE_MAX_BYTES 2048

#define SERIES_SERVICE "service_name"
#define SERIES_PART "hearth_part"
#define SERIES_EVENT "hearth_event"

enum {
    REQUEST_SERIES = 1,
    SERIES_LABEL = 1,
    SERIES_SAMPLE = 2,
    PAIR_NAME = 1,
    PAIR_VALUE = 2,
    SAMPLE_PROFILE = 1,
    SAMPLE_ID = 2,
};

struct sending {
    struct endpoint *endpoint;
    struct attempt *attempt;
    size_t requests;
    GString *body;
    size_t plain_bytes; /* of the profiles in the body, as the rate limiter counts them */
};

static enum push_verdict judge(long status)
{
    if (status == 408 || status == 429 || status >= 500)
        return VERDICT_RETRY;
    bool is_setting = status < 400 || status == 401 || status == 403 || status == 404 || status == 407;
    return is_setting ? VERDICT_HOLD : VERDICT_REFUSED;
}

/* Letters, digits and `_`, not starting with a digit or with the `__` of Pyroscope's own labels. */
static char *plain_name(const char *name)
{
    bool needs_prefix =
        !g_ascii_isalpha(name[0]) || g_str_equal(name, SERIES_PART) || g_str_equal(name, SERIES_EVENT);
    char *plain = g_strdup_printf("%s%.*s", needs_prefix ? "x" : "", LABEL_NAME_MAX_BYTES - 1, name);
    return g_strcanon(plain, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
}

static char *short_value(const char *value)
{
    const char *end;
    g_utf8_validate_len(value, strnlen(value, LABEL_VALUE_MAX_BYTES), &end);
    return g_strndup(value, end - value);
}

static const char *service_of(const struct profile *profile, label_set_id labels)
{
    static const char *const keys[] = {SERIES_SERVICE, "service", LABEL_PROCESS};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const char *value = profile_label(profile, labels, keys[i]);
        if (value)
            return value;
    }
    return "unknown_service";
}

static label_set_id with_label(struct profile *part, label_set_id set, const char *key, const char *value)
{
    g_autofree char *name = plain_name(key);
    g_autofree char *shortened = value ? short_value(value) : NULL;
    size_t count;
    profile_labels(part, set, &count);
    return value && count < SAMPLE_MAX_LABELS ? profile_with_label(part, set, name, shortened) : set;
}

/* Each distinct set of labels is a series in Pyroscope, so those that tell tasks apart are left out. */
static label_set_id fit_labels(struct profile *into, const struct profile *from, label_set_id id,
                               GHashTable *program_keys)
{
    static const char *const dropped[] = {LABEL_PID, LABEL_TID, LABEL_THREAD, NULL};
    label_set_id set = with_label(into, 0, SERIES_SERVICE, service_of(from, id));
    set = with_label(into, set, LABEL_PROCESS, profile_label(from, id, LABEL_PROCESS));
    set = with_label(into, set, "host", profile_label(from, id, "host"));
    size_t count;
    const struct label *labels = profile_labels(from, id, &count);
    /* A program's labels take only the room and the names that hearth's and the agent's have left. */
    enum {
        HEARTHS,
        AGENTS,
        PROGRAMS
    };
    for (unsigned round = HEARTHS; round <= PROGRAMS; round++) {
        for (size_t i = 0; i < count; i++) {
            const char *key = profile_string(from, labels[i].key);
            unsigned owner = label_key_is_own(key)                      ? HEARTHS
                             : g_hash_table_contains(program_keys, key) ? PROGRAMS
                                                                        : AGENTS;
            if (owner != round || g_strv_contains(dropped, key))
                continue;
            g_autofree char *name = plain_name(key);
            if (owner != PROGRAMS || !profile_label(into, set, name))
                set = with_label(into, set, key, profile_string(from, labels[i].value));
        }
    }
    return set;
}

/* Pyroscope would cut the innermost frames without a word. */
static stack_id fit_stack(struct profile *profile, stack_id id)
{
    size_t depth;
    const frame_id *frames = profile_stack(profile, id, &depth);
    if (depth <= MAX_DEPTH)
        return id;
    g_autofree frame_id *kept = g_memdup2(frames + depth - MAX_DEPTH, MAX_DEPTH * sizeof(*frames));
    kept[0] = profile_add_named_frame(profile, MARKER_TRUNCATED, FRAME_MARKER);
    return profile_add_stack(profile, kept, MAX_DEPTH);
}

static struct profile *fit_profile(const struct profile *from)
{
    struct profile *into = profile_with_events_of(from);
    AUTO(copier) copier = copier_create(into, from);
    g_autoptr(GHashTable) program_keys = label_keys_of_programs(from);
    g_autofree label_set_id *fitted = g_new0(label_set_id, profile_label_set_count(from));
    size_t count;
    const struct sample *samples = profile_samples(from, &count);
    for (size_t i = 0; i < count; i++) {
        struct sample sample = samples[i];
        if (!fitted[sample.labels])
            fitted[sample.labels] = fit_labels(into, from, sample.labels, program_keys);
        sample.labels = fitted[sample.labels];
        sample.stack = fit_stack(into, copier_stack(copier, sample.stack));
        sample.window = profile_add_window(into, profile_window(from, sample.window));
        profile_add_sample(into, &sample);
    }
    return into;
}

static uint64_t group_of(const struct profile *profile, const struct sample *sample)
{
    string_id service = 0;
    profile_find_string(profile, service_of(profile, sample->labels), &service);
    return (uint64_t)sample->event << 32 | service;
}

static bool is_memory(const struct profile *part)
{
    return pprof_memory_type(profile_event(part, 0), MEASURE_BYTES);
}

static GBytes *encode_part(const struct profile *part, G_GNUC_UNUSED void *data)
{
    return pprof_encode(part, &(struct pprof_options){.uncompressed = true, .memory_types = is_memory(part)});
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

static void put_series(GString *body, const struct profile *part, GBytes *encoded, size_t ordinal)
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
    /* Several events have the same types. */
    if (is_memory(part))
        put_label(body, SERIES_EVENT, event);
    if (ordinal) {
        /* Profiles with the same labels and time count as copies of one. */
        g_autofree char *number = g_strdup_printf("%zu", ordinal + 1);
        put_label(body, SERIES_PART, number);
    }
    g_autoptr(GBytes) packed = gzip_compress(g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded));
    g_autofree char *id = identify(encoded);
    size_t sample = protobuf_begin(body, SERIES_SAMPLE);
    protobuf_put_bytes(body, SAMPLE_PROFILE, g_bytes_get_data(packed, NULL), g_bytes_get_size(packed));
    protobuf_put_string(body, SAMPLE_ID, id);
    protobuf_end(body, sample);
    protobuf_end(body, series);
}

static bool flush(struct sending *sending, GError **error)
{
    bool is_due = sending->body->len && sending->requests++ >= sending->attempt->requests_answered;
    struct request request = {
        .path = "/push.v1.PusherService/Push", .content_type = "application/proto", .body = sending->body};
    g_auto(Response) response = {0};
    GError *cause = NULL;
    if (is_due && !endpoint_post(sending->endpoint, &request, &response, &cause))
        attempt_judge(sending->attempt, &response, judge);
    g_string_truncate(sending->body, 0);
    sending->plain_bytes = 0;
    return !is_due || attempt_continue(sending->attempt, cause, error);
}

static bool add_part(const struct profile *part, GBytes *encoded, size_t ordinal, void *data, GError **error)
{
    struct sending *sending = data;
    if (sending->plain_bytes + g_bytes_get_size(encoded) > PROFILE_MAX_BYTES && !flush(sending, error))
        return false;
    put_series(sending->body, part, encoded, ordinal);
    sending->plain_bytes += g_bytes_get_size(encoded);
    return true;
}

static bool send_profile(struct sink *sink, const struct profile *profile, G_GNUC_UNUSED int64_t number,
                         struct attempt *attempt, GError **error)
{
    static const struct part_rules rules = {.max_samples = PROFILE_MAX_SAMPLES,
                                            .max_bytes = PROFILE_MAX_BYTES,
                                            .group = group_of,
                                            .encode = encode_part,
                                            .take = add_part};
    AUTO(profile) fitted = fit_profile(profile);
    g_autoptr(GString) body = g_string_new(NULL);
    struct sending sending = {
        .endpoint = ((struct http_sink *)sink)->endpoint, .attempt = attempt, .body = body};
    return parts_for_each(fitted, &rules, &sending, error) && flush(&sending, error) &&
           attempt_finish(attempt, error);
}

struct sink *pyroscope_sink_create(const char *url, const atomic_bool *cancel, GError **error)
{
    static const struct sink model = {.kind = "pyroscope", .max_age_ns = MAX_AGE_NS, .send = send_profile};
    return http_sink_create(&model, url, cancel, error);
}
