#include "export/otlp_dictionary.h"

#include <string.h>

#include "base/interner.h"
#include "base/protobuf_writer.h"

/* Also their field numbers in ProfilesDictionary. */
enum table {
    MAPPINGS = 1,
    LOCATIONS,
    FUNCTIONS,
    LINKS,
    STRINGS,
    ATTRIBUTES,
    STACKS,
    TABLE_END,
};

enum {
    MAPPING_MEMORY_LIMIT = 2,
    MAPPING_FILENAME = 4,
    MAPPING_ATTRIBUTES = 5,
    LOCATION_MAPPING = 1,
    LOCATION_ADDRESS = 2,
    LOCATION_LINE = 3,
    LOCATION_ATTRIBUTES = 4,
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2,
    FUNCTION_NAME = 1,
    FUNCTION_SYSTEM_NAME = 2,
    FUNCTION_FILENAME = 3,
    LINK_TRACE_ID = 1,
    LINK_SPAN_ID = 2,
    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,
    STACK_LOCATIONS = 1,
    VALUE_STRING = 1,
    VALUE_INTEGER = 3,
};

struct otlp_dictionary {
    const struct profile *profile;
    struct interner *tables[TABLE_END]; /* of encoded entries */
    uint32_t *lone_locations;           /* by frame, where it has nothing inlined into it; 0: not yet made */
    uint32_t *stacks;                   /* by the profile's stack; likewise */
};

static uint32_t add(struct otlp_dictionary *dictionary, enum table table, const GString *entry)
{
    return interner_add(dictionary->tables[table], entry->str, entry->len);
}

struct otlp_dictionary *otlp_dictionary_create(const struct profile *profile)
{
    struct otlp_dictionary *dictionary = g_new0(struct otlp_dictionary, 1);
    dictionary->profile = profile;
    dictionary->lone_locations = g_new0(uint32_t, profile_frame_count(profile));
    dictionary->stacks = g_new0(uint32_t, profile_stack_count(profile));
    /* The schema asks for IDs of full length in the zero link, for the sake of strict decoders. */
    static const char zeros[16];
    g_autoptr(GString) link = g_string_new(NULL);
    protobuf_put_bytes(link, LINK_TRACE_ID, zeros, 16);
    protobuf_put_bytes(link, LINK_SPAN_ID, zeros, 8);
    for (enum table table = MAPPINGS; table < TABLE_END; table++) {
        dictionary->tables[table] = interner_create();
        interner_add(dictionary->tables[table], link->str, table == LINKS ? link->len : 0);
    }
    return dictionary;
}

void otlp_dictionary_destroy(struct otlp_dictionary *dictionary)
{
    if (!dictionary)
        return;
    for (enum table table = MAPPINGS; table < TABLE_END; table++)
        interner_destroy(dictionary->tables[table]);
    g_free(dictionary->lone_locations);
    g_free(dictionary->stacks);
    g_free(dictionary);
}

uint32_t otlp_dictionary_string(struct otlp_dictionary *dictionary, const char *text)
{
    return interner_add(dictionary->tables[STRINGS], text, strlen(text));
}

static uint32_t copy_string(struct otlp_dictionary *dictionary, string_id id)
{
    return otlp_dictionary_string(dictionary, profile_string(dictionary->profile, id));
}

void otlp_put_value(GString *out, unsigned field, const char *value, bool is_number)
{
    guint64 number;
    size_t any = protobuf_begin(out, field);
    if (is_number && g_ascii_string_to_unsigned(value, 10, 1, G_MAXINT64, &number, NULL))
        protobuf_put_uint(out, VALUE_INTEGER, number);
    else
        protobuf_put_string(out, VALUE_STRING, value);
    protobuf_end(out, any);
}

uint32_t otlp_dictionary_attribute(struct otlp_dictionary *dictionary, const char *key, const char *value,
                                   bool is_number)
{
    g_autoptr(GString) entry = g_string_new(NULL);
    protobuf_put_uint(entry, ATTRIBUTE_KEY, otlp_dictionary_string(dictionary, key));
    otlp_put_value(entry, ATTRIBUTE_VALUE, value, is_number);
    return add(dictionary, ATTRIBUTES, entry);
}

static uint32_t add_mapping(struct otlp_dictionary *dictionary, const struct frame *frame)
{
    if (!frame->module && !frame->build_id)
        return 0;
    g_autoptr(GString) entry = g_string_new(NULL);
    /* Addresses are the file's own, and no process's, so the mapping is all of it from 0. */
    protobuf_put_uint(entry, MAPPING_MEMORY_LIMIT, INT64_MAX);
    protobuf_put_uint(entry, MAPPING_FILENAME, copy_string(dictionary, frame->module));
    if (frame->build_id)
        protobuf_put_uint(entry, MAPPING_ATTRIBUTES,
                          otlp_dictionary_attribute(dictionary, "process.executable.build_id.gnu",
                                                    profile_string(dictionary->profile, frame->build_id),
                                                    false));
    return add(dictionary, MAPPINGS, entry);
}

static uint32_t add_function(struct otlp_dictionary *dictionary, const struct frame *frame)
{
    g_autoptr(GString) entry = g_string_new(NULL);
    protobuf_put_uint(entry, FUNCTION_NAME, copy_string(dictionary, frame->name));
    if (frame->signature) {
        g_autofree char *full = g_strconcat(profile_string(dictionary->profile, frame->name),
                                            profile_string(dictionary->profile, frame->signature), NULL);
        protobuf_put_uint(entry, FUNCTION_SYSTEM_NAME, otlp_dictionary_string(dictionary, full));
    }
    protobuf_put_uint(entry, FUNCTION_FILENAME, copy_string(dictionary, frame->file));
    return add(dictionary, FUNCTIONS, entry);
}

#define FRAME_TYPE(NAME, legend, type, ...) [RUNTIME_##NAME] = (type),

/* frames[0] is real, and each of the others is inlined into the one before it. */
static uint32_t add_location(struct otlp_dictionary *dictionary, const frame_id *frames, size_t count)
{
    static const char *const types[RUNTIMES] = {
        [RUNTIME_NATIVE] = "native", [RUNTIME_KERNEL] = "kernel", [RUNTIME_JVM] = "jvm",
        [RUNTIME_GO] = "go",         [RUNTIME_DOTNET] = "dotnet", LANGUAGES(FRAME_TYPE)};
    if (count == 1 && dictionary->lone_locations[frames[0]])
        return dictionary->lone_locations[frames[0]];
    const struct frame *real = profile_frame(dictionary->profile, frames[0]);
    g_autoptr(GString) entry = g_string_new(NULL);
    protobuf_put_uint(entry, LOCATION_MAPPING, add_mapping(dictionary, real));
    protobuf_put_uint(entry, LOCATION_ADDRESS, real->address);
    for (size_t i = count; i > 0; i--) {
        const struct frame *frame = profile_frame(dictionary->profile, frames[i - 1]);
        size_t line = protobuf_begin(entry, LOCATION_LINE);
        protobuf_put_uint(entry, LINE_FUNCTION, add_function(dictionary, frame));
        protobuf_put_uint(entry, LINE_NUMBER, frame->line);
        protobuf_end(entry, line);
    }
    if (types[real->runtime])
        protobuf_put_uint(
            entry, LOCATION_ATTRIBUTES,
            otlp_dictionary_attribute(dictionary, "profile.frame.type", types[real->runtime], false));
    uint32_t index = add(dictionary, LOCATIONS, entry);
    if (count == 1)
        dictionary->lone_locations[frames[0]] = index;
    return index;
}

uint32_t otlp_dictionary_stack(struct otlp_dictionary *dictionary, stack_id id)
{
    size_t end;
    const frame_id *frames = profile_stack(dictionary->profile, id, &end);
    if (!end || dictionary->stacks[id])
        return dictionary->stacks[id];
    g_autoptr(GString) entry = g_string_new(NULL);
    size_t locations = protobuf_begin(entry, STACK_LOCATIONS);
    while (end) {
        size_t start = end - 1;
        while (start && profile_frame(dictionary->profile, frames[start])->flags & FRAME_INLINED)
            start--;
        varint_append(entry, add_location(dictionary, frames + start, end - start));
        end = start;
    }
    protobuf_end(entry, locations);
    dictionary->stacks[id] = add(dictionary, STACKS, entry);
    return dictionary->stacks[id];
}

void otlp_dictionary_write(const struct otlp_dictionary *dictionary, GString *out)
{
    for (enum table table = MAPPINGS; table < TABLE_END; table++) {
        for (uint32_t i = 0; i < interner_count(dictionary->tables[table]); i++) {
            size_t size;
            const void *entry = interner_get(dictionary->tables[table], i, &size);
            protobuf_put_bytes(out, table, entry, size);
        }
    }
}
