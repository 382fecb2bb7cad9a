#include "export/otlp_size.h"

#include <string.h>

#include "base/interner.h"

/* pprof's messages with their tags and lengths, where every index takes three bytes. */
enum {
    PROFILE_BYTES = 256, /* its times, its types and Pyroscope's own labels */
    SAMPLE_BYTES = 20,
    LABEL_BYTES = 10,
    LOCATION_ID_BYTES = 3,
    MAPPING_BYTES = 32,
    LOCATION_BYTES = 22, /* with its line */
    ADDRESS_BYTES = 11,
    FUNCTION_BYTES = 18,
    STRING_BYTES = 4,
    RENAMING_BYTES = 16, /* by which an attribute's key may be longer than the label's */
};

struct otlp_size {
    const struct profile *profile;
    size_t bytes;
    uint32_t profiles;
    uint32_t *string_users;     /* by string: the last profile that has it */
    struct interner *locations; /* of this profile, each as its frames */
    GArray *mappings;           /* of one sample, each as a module and a build ID */
};

struct otlp_size *otlp_size_create(const struct profile *profile)
{
    struct otlp_size *size = g_new0(struct otlp_size, 1);
    size->profile = profile;
    size->string_users = g_new0(uint32_t, profile_string_count(profile));
    size->mappings = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    return size;
}

void otlp_size_destroy(struct otlp_size *size)
{
    if (!size)
        return;
    interner_destroy(size->locations);
    g_array_unref(size->mappings);
    g_free(size->string_users);
    g_free(size);
}

void otlp_size_begin_profile(struct otlp_size *size, const struct event *event)
{
    interner_destroy(size->locations);
    size->locations = interner_create();
    size->profiles++;
    size->bytes += PROFILE_BYTES + 4 * strlen(event->name);
}

static void add_string(struct otlp_size *size, string_id id, size_t extra_bytes)
{
    if (size->string_users[id] != size->profiles)
        size->bytes += STRING_BYTES + strlen(profile_string(size->profile, id)) + extra_bytes;
    size->string_users[id] = size->profiles;
}

static void add_mapping(struct otlp_size *size, const struct frame *frame)
{
    uint64_t mapping = (uint64_t)frame->module << 32 | frame->build_id;
    for (guint i = 0; i < size->mappings->len; i++) {
        if (g_array_index(size->mappings, uint64_t, i) == mapping)
            return;
    }
    g_array_append_val(size->mappings, mapping);
    size->bytes += MAPPING_BYTES;
    add_string(size, frame->module, 0);
    add_string(size, frame->build_id, 0);
}

/* frames[0] is real, and the others are inlined into it. */
static void add_location(struct otlp_size *size, const frame_id *frames, size_t count)
{
    size->bytes += LOCATION_ID_BYTES;
    add_mapping(size, profile_frame(size->profile, frames[0]));
    uint32_t known = interner_count(size->locations);
    if (interner_add(size->locations, frames, count * sizeof(*frames)) < known)
        return;
    for (size_t i = 0; i < count; i++) {
        const struct frame *frame = profile_frame(size->profile, frames[i]);
        size->bytes += LOCATION_BYTES + FUNCTION_BYTES + (frame->address ? ADDRESS_BYTES : 0);
        add_string(size, frame->name, 0);
        add_string(size, frame->file, 0);
        if (frame->signature)
            size->bytes += STRING_BYTES + strlen(profile_string(size->profile, frame->name)) +
                           strlen(profile_string(size->profile, frame->signature));
    }
}

void otlp_size_add_sample(struct otlp_size *size, const struct sample *sample, size_t attributes)
{
    size_t count, end;
    const struct label *labels = profile_labels(size->profile, sample->labels, &count);
    size->bytes += SAMPLE_BYTES + attributes * LABEL_BYTES;
    for (size_t i = 0; i < count; i++) {
        add_string(size, labels[i].key, RENAMING_BYTES);
        add_string(size, labels[i].value, 0);
    }
    g_array_set_size(size->mappings, 0);
    const frame_id *frames = profile_stack(size->profile, sample->stack, &end);
    while (end) {
        size_t start = end - 1;
        while (start && profile_frame(size->profile, frames[start])->flags & FRAME_INLINED)
            start--;
        add_location(size, frames + start, end - start);
        end = start;
    }
}

size_t otlp_size_bytes(const struct otlp_size *size)
{
    return size->bytes;
}
