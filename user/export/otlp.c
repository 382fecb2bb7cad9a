#include "export/otlp.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/interner.h"
#include "base/protobuf_writer.h"
#include "export/otlp_dictionary.h"
#include "export/otlp_size.h"
#include "export/pprof.h"
#include "profile/model/label_keys.h"

enum {
    REQUEST_RESOURCE_PROFILES = 1,
    REQUEST_DICTIONARY = 2,
    RESOURCE_PROFILES_RESOURCE = 1,
    RESOURCE_PROFILES_SCOPE_PROFILES = 2,
    RESOURCE_ATTRIBUTE = 1,
    PAIR_KEY = 1,
    PAIR_VALUE = 2,
    SCOPE_PROFILES_SCOPE = 1,
    SCOPE_PROFILES_PROFILE = 2,
    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_TIME_NS = 3,
    PROFILE_DURATION_NS = 4,
    PROFILE_PERIOD_TYPE = 5,
    PROFILE_PERIOD = 6,
    PROFILE_ID = 7,
    PROFILE_ATTRIBUTES = 11,
    VALUE_TYPE_NAME = 1,
    VALUE_TYPE_UNIT = 2,
    SAMPLE_STACK = 1,
    SAMPLE_ATTRIBUTES = 2,
    SAMPLE_VALUES = 4,
};

struct attribute {
    const char *label;
    const char *key;
    bool of_sample; /* the others describe the resource */
    bool is_number;
};

static const struct attribute conventions[] = {
    {"host", "host.name", false, false},
    {"service", "service.name", false, false},
    {"container", "container.id", false, false},
    {"pod", "k8s.pod.uid", false, false},
    {"namespace", "k8s.namespace.name", false, false},
    {"pod_name", "k8s.pod.name", false, false},
    {"container_name", "k8s.container.name", false, false},
    {LABEL_PUSHED_EVENT, "hearth.event", false, false},
    {LABEL_PUSHED_PART, "hearth.part", false, true},
    {LABEL_PROCESS, "process.executable.name", false, false},
    {LABEL_PID, "process.pid", false, true},
    {LABEL_THREAD, "thread.name", true, false},
    {LABEL_TID, "thread.id", true, true},
    {LABEL_STATE, LABEL_STATE, true, false},
    {LABEL_WAIT_REASON, LABEL_WAIT_REASON, true, false},
    {LABEL_LABELS_LOST, LABEL_LABELS_LOST, true, false},
};

struct entry {
    uint32_t resource;
    const struct sample *sample;
};

struct encoder {
    const struct profile *profile;
    GHashTable *program_keys;
    struct otlp_dictionary *dictionary;
    struct interner *resources; /* encoded */
    struct otlp_size *size;
    GString *out;
};

/* Keys must be unique, so a label keeps its own name if another has the conventional one already. */
static struct attribute attribute_of(const struct encoder *encoder, label_set_id set,
                                     const struct label *label)
{
    const struct profile *profile = encoder->profile;
    const char *name = profile_string(profile, label->key);
    for (size_t i = 0; i < G_N_ELEMENTS(conventions); i++) {
        struct attribute attribute = conventions[i];
        if (strcmp(name, attribute.label) == 0) {
            attribute.key = profile_label(profile, set, attribute.key) ? name : attribute.key;
            return attribute;
        }
    }
    return (struct attribute){
        .label = name, .key = name, .of_sample = g_hash_table_contains(encoder->program_keys, name)};
}

/* NULL for any other key, and if another label has that name already. */
static char *name_pod_label(const struct profile *profile, label_set_id set, const char *key)
{
    if (!g_str_has_prefix(key, POD_LABEL_PREFIX))
        return NULL;
    g_autofree char *name = g_strconcat("k8s.pod.label.", key + strlen(POD_LABEL_PREFIX), NULL);
    return profile_label(profile, set, name) ? NULL : g_steal_pointer(&name);
}

static uint32_t add_resource(struct encoder *encoder, label_set_id set)
{
    g_autoptr(GString) resource = g_string_new(NULL);
    size_t count;
    const struct label *labels = profile_labels(encoder->profile, set, &count);
    for (size_t i = 0; i < count; i++) {
        struct attribute attribute = attribute_of(encoder, set, &labels[i]);
        if (attribute.of_sample)
            continue;
        size_t pair = protobuf_begin(resource, RESOURCE_ATTRIBUTE);
        g_autofree char *of_pod = name_pod_label(encoder->profile, set, attribute.key);
        protobuf_put_string(resource, PAIR_KEY, of_pod ? of_pod : attribute.key);
        otlp_put_value(resource, PAIR_VALUE, profile_string(encoder->profile, labels[i].value),
                       attribute.is_number);
        protobuf_end(resource, pair);
    }
    return interner_add(encoder->resources, resource->str, resource->len);
}

static void put_sample(struct encoder *encoder, const struct sample *sample, enum measure measure)
{
    GString *out = encoder->out;
    size_t message = protobuf_begin(out, PROFILE_SAMPLE), count, attributes = 0;
    protobuf_put_uint(out, SAMPLE_STACK, otlp_dictionary_stack(encoder->dictionary, sample->stack));
    const struct label *labels = profile_labels(encoder->profile, sample->labels, &count);
    for (size_t i = 0; i < count; i++) {
        struct attribute attribute = attribute_of(encoder, sample->labels, &labels[i]);
        attributes += attribute.of_sample;
        if (attribute.of_sample)
            protobuf_put_uint(out, SAMPLE_ATTRIBUTES,
                              otlp_dictionary_attribute(encoder->dictionary, attribute.key,
                                                        profile_string(encoder->profile, labels[i].value),
                                                        attribute.is_number));
    }
    otlp_size_add_sample(encoder->size, sample, attributes);
    size_t values = protobuf_begin(out, SAMPLE_VALUES);
    varint_append(out, (uint64_t)sample->values[measure]);
    protobuf_end(out, values);
    protobuf_end(out, message);
}

static void put_value_type(struct encoder *encoder, unsigned field, const char *name, const char *unit)
{
    size_t message = protobuf_begin(encoder->out, field);
    protobuf_put_uint(encoder->out, VALUE_TYPE_NAME, otlp_dictionary_string(encoder->dictionary, name));
    protobuf_put_uint(encoder->out, VALUE_TYPE_UNIT, otlp_dictionary_string(encoder->dictionary, unit));
    protobuf_end(encoder->out, message);
}

/* CPU, off-CPU and memory take the shapes that receivers know. Pyroscope names any other profile after its
 * period type, and refuses one that has none. */
static void put_types(struct encoder *encoder, const struct event *event, enum measure measure)
{
    static const char *const units[MEASURE_KINDS] = {"count", "nanoseconds", "bytes"};
    if (g_str_equal(event->name, "offcpu") && measure == MEASURE_TIME) {
        put_value_type(encoder, PROFILE_SAMPLE_TYPE, "off_cpu", units[measure]);
        return;
    }
    if (pprof_memory_type(event, measure)) {
        put_value_type(encoder, PROFILE_SAMPLE_TYPE, pprof_memory_type(event, measure), units[measure]);
        put_value_type(encoder, PROFILE_PERIOD_TYPE, "space", "bytes");
        protobuf_put_uint(encoder->out, PROFILE_PERIOD, 1);
        return;
    }
    g_autofree char *type = pprof_sample_type(event, measure);
    put_value_type(encoder, PROFILE_SAMPLE_TYPE, type, units[measure]);
    bool is_timer = g_str_equal(event->name, "cpu") && event->period > 0;
    bool is_counter = event->measures == MEASURE_BIT(MEASURE_COUNT) && event->period > 0;
    g_autofree char *period_type =
        g_strcanon(g_strdup(event->name), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
    put_value_type(encoder, PROFILE_PERIOD_TYPE, period_type, units[is_timer ? MEASURE_TIME : MEASURE_COUNT]);
    protobuf_put_uint(encoder->out, PROFILE_PERIOD, is_timer || is_counter ? (uint64_t)event->period : 1);
}

static void put_profile_attributes(struct encoder *encoder, const struct event *event, enum measure measure)
{
    protobuf_put_uint(encoder->out, PROFILE_ATTRIBUTES,
                      otlp_dictionary_attribute(encoder->dictionary, "hearth.event", event->name, false));
    if (event->weighted)
        protobuf_put_uint(encoder->out, PROFILE_ATTRIBUTES,
                          otlp_dictionary_attribute(encoder->dictionary, "hearth.sampled", "true", false));
    if (measure != MEASURE_COUNT || !event->count_decimals)
        return;
    g_autofree char *decimals = g_strdup_printf("%u", event->count_decimals);
    protobuf_put_uint(
        encoder->out, PROFILE_ATTRIBUTES,
        otlp_dictionary_attribute(encoder->dictionary, "hearth.count_decimals", decimals, true));
}

/* The entries share their resource, window and event. */
static void put_profile(struct encoder *encoder, const struct entry *entries, size_t count,
                        enum measure measure)
{
    while (count && !entries[count - 1].sample->values[measure])
        count--;
    if (!count)
        return;
    GString *out = encoder->out;
    const struct event *event = profile_event(encoder->profile, entries[0].sample->event);
    size_t message = protobuf_begin(out, SCOPE_PROFILES_PROFILE);
    otlp_size_begin_profile(encoder->size, event);
    put_types(encoder, event, measure);
    for (size_t i = 0; i < count; i++) {
        if (entries[i].sample->values[measure])
            put_sample(encoder, entries[i].sample, measure);
    }
    if (profile_window_count(encoder->profile)) {
        struct window window = profile_window(encoder->profile, entries[0].sample->window);
        protobuf_put_fixed64(out, PROFILE_TIME_NS, (uint64_t)window.start_unix_ns);
        protobuf_put_uint(out, PROFILE_DURATION_NS, (uint64_t)window.duration_ns);
    }
    put_profile_attributes(encoder, event, measure);

    /* The same on each try, so that a receiver can drop a copy. */
    size_t resource_size;
    const void *resource = interner_get(encoder->resources, entries[0].resource, &resource_size);
    XXH128_hash_t id =
        XXH3_128bits_withSeed(out->str + message, out->len - message, XXH3_64bits(resource, resource_size));
    protobuf_put_bytes(out, PROFILE_ID, &id, sizeof(id));
    protobuf_end(out, message);
}

static void put_resource_profiles(struct encoder *encoder, const struct entry *entries, size_t count)
{
    GString *out = encoder->out;
    size_t message = protobuf_begin(out, REQUEST_RESOURCE_PROFILES), resource_size;
    const void *resource = interner_get(encoder->resources, entries[0].resource, &resource_size);
    protobuf_put_bytes(out, RESOURCE_PROFILES_RESOURCE, resource, resource_size);
    size_t scope_profiles = protobuf_begin(out, RESOURCE_PROFILES_SCOPE_PROFILES);
    size_t scope = protobuf_begin(out, SCOPE_PROFILES_SCOPE);
    protobuf_put_string(out, SCOPE_NAME, "hearth");
    protobuf_put_string(out, SCOPE_VERSION, HEARTH_VERSION);
    protobuf_end(out, scope);
    for (size_t start = 0, end = 0; start < count; start = end) {
        const struct sample *first = entries[start].sample;
        while (end < count && entries[end].sample->window == first->window &&
               entries[end].sample->event == first->event)
            end++;
        for (enum measure measure = 0; measure < MEASURE_KINDS; measure++) {
            if (profile_event(encoder->profile, first->event)->measures & MEASURE_BIT(measure))
                put_profile(encoder, entries + start, end - start, measure);
        }
    }
    protobuf_end(out, scope_profiles);
    protobuf_end(out, message);
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->resource != b->resource)
        return a->resource < b->resource ? -1 : 1;
    if (a->sample->window != b->sample->window)
        return a->sample->window < b->sample->window ? -1 : 1;
    if (a->sample->event != b->sample->event)
        return a->sample->event < b->sample->event ? -1 : 1;
    return (a->sample > b->sample) - (a->sample < b->sample);
}

GBytes *otlp_encode(const struct profile *profile, GHashTable *program_keys, size_t *pprof_bytes)
{
    AUTO(otlp_size) size = otlp_size_create(profile);
    AUTO(otlp_dictionary) dictionary = otlp_dictionary_create(profile);
    AUTO(interner) resources = interner_create();
    struct encoder encoder = {.profile = profile,
                              .program_keys = program_keys,
                              .dictionary = dictionary,
                              .resources = resources,
                              .size = size,
                              .out = g_string_new(NULL)};
    g_autofree uint32_t *resource_of = g_new(uint32_t, profile_label_set_count(profile));
    for (label_set_id set = 0; set < profile_label_set_count(profile); set++)
        resource_of[set] = add_resource(&encoder, set);

    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    g_autofree struct entry *entries = g_new(struct entry, count + 1);
    for (size_t i = 0; i < count; i++)
        entries[i] = (struct entry){resource_of[samples[i].labels], &samples[i]};
    qsort(entries, count, sizeof(*entries), compare_entries);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && entries[end].resource == entries[start].resource)
            end++;
        put_resource_profiles(&encoder, entries + start, end - start);
    }
    size_t tables = protobuf_begin(encoder.out, REQUEST_DICTIONARY);
    otlp_dictionary_write(dictionary, encoder.out);
    protobuf_end(encoder.out, tables);
    *pprof_bytes = otlp_size_bytes(size);
    return g_string_free_to_bytes(encoder.out);
}
