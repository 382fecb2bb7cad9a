#include "runtime/interpreters.h"

#include "object/unwind_marks.h"

#define INTERPRETER_ADDRESS(NAME, name) &name##_runtime,
static const struct runtime *const rows[INTERPRETERS] = {RUNTIME_INTERPRETERS(INTERPRETER_ADDRESS)
                                                             RUNTIME_ENGINES(INTERPRETER_ADDRESS)};

static const struct interpreter_reader *reader_of(enum interpreter interpreter)
{
    return rows[MIN(interpreter, INTERPRETERS - 1)]->interpreter;
}

static bool list_segments(const struct object_file *object, struct interpreter_layout *layout)
{
    uint64_t offset, address;
    for (size_t i = 0; i < INTERPRETER_SEGMENTS; i++) {
        bool exists = object_file_code_segment(object, i, &offset, &address);
        layout->segments[i].file_offset = exists ? offset : UINT64_MAX;
        layout->segments[i].address_less_offset = exists ? address - offset : 0;
    }
    return !object_file_code_segment(object, INTERPRETER_SEGMENTS, &offset, &address);
}

struct interpreter_layout *interpreters_open(struct object_file *object, struct unwind_table *table,
                                             GError **error)
{
    for (enum interpreter interpreter = 0; interpreter < INTERPRETERS; interpreter++) {
        struct interpreter_layout layout = {.interpreter = interpreter};
        g_autoptr(GArray) marks = g_array_new(FALSE, FALSE, sizeof(struct function_mark));
        if (!reader_of(interpreter)->open(object, layout.own, marks, error))
            return NULL;
        if (!marks->len)
            continue;
        if (!list_segments(object, &layout)) {
            error_set(error, HEARTH_ERROR_FAILED, "its code lies in more than %d segments",
                      INTERPRETER_SEGMENTS);
            return NULL;
        }
        for (guint i = 0; i < marks->len; i++)
            g_array_index(marks, struct function_mark, i).flags |= interpreter << UNWIND_INTERPRETER_SHIFT;
        if (!is_engine(interpreter)) {
            unwind_table_mark(table, object, marks);
        } else if (!unwind_table_mark_gap(table, object, marks)) {
            error_set(error, HEARTH_ERROR_FAILED, "the built-in code of its engine cannot be found");
            return NULL;
        }
        layout.loop_rule = unwind_table_commonest_rule(table, UNWIND_INTERPRETER_LOOP);
        return g_memdup2(&layout, sizeof(layout));
    }
    return NULL;
}

bool interpreters_may_be_in(const char *path)
{
    const char *slash = strrchr(path, '/');
    for (enum interpreter interpreter = 0; slash && interpreter < INTERPRETERS; interpreter++) {
        if (g_str_has_prefix(slash + 1, reader_of(interpreter)->library_prefix))
            return true;
    }
    return false;
}

/* Offers each of the process's interpreters to `take`, until that returns true. */
static bool offer_interpreters(const struct runtime_host *host, struct process *process,
                               bool (*take)(const struct interpreting_process *found, void *data), void *data)
{
    struct interpreting_process found;
    found.mappings = process_table_mappings(host->processes, process, &found.mapping_count);
    /* The program is mapped first, and lowest. */
    bool has_met_file = false;
    for (size_t i = 0; i < found.mapping_count; i++) {
        const struct mapping *mapping = found.interpreter = &found.mappings[i];
        if (!mapping->file)
            continue;
        bool is_likely = !has_met_file || interpreters_may_be_in(mapping->file->reference.path);
        has_met_file = true;
        found.layout = host->find_interpreter(host, process, mapping, is_likely);
        if (found.layout && take(&found, data))
            return true;
    }
    return false;
}

static bool describe_jit(const struct interpreting_process *found, void *codes)
{
    const struct interpreter_reader *reader = reader_of(found->layout->interpreter);
    if (reader->describe_jit)
        reader->describe_jit(found, codes);
    return reader->describe_jit != NULL;
}

bool interpreters_describe_jit(const struct runtime_host *host, struct process *process,
                               struct jit_code codes[JIT_CODES])
{
    return offer_interpreters(host, process, describe_jit, codes);
}

static bool find_lock(const struct interpreting_process *found, void *sleeper)
{
    const struct interpreter_reader *reader = reader_of(found->layout->interpreter);
    return reader->find_lock && reader->find_lock(found, sleeper);
}

bool interpreters_find_lock(const struct runtime_host *host, struct process *process,
                            struct lock_sleeper *sleeper)
{
    return offer_interpreters(host, process, find_lock, sleeper);
}

GBytes *description_pack(const struct description *description, size_t size)
{
    if (size < sizeof(*description) || description->room_bytes > size - sizeof(*description))
        return NULL;
    size_t packed_bytes = sizeof(*description);
    for (enum description_piece piece = 0; piece < PIECES; piece++) {
        if (description->sizes[piece] > piece_room(description->room_bytes, piece))
            return NULL;
        packed_bytes += description->sizes[piece];
    }
    uint8_t *packed = g_malloc(packed_bytes), *end = mempcpy(packed, description, sizeof(*description));
    for (enum description_piece piece = 0; piece < PIECES; piece++)
        end = mempcpy(end, (const uint8_t *)(description + 1) + piece_start(description->room_bytes, piece),
                      description->sizes[piece]);
    return g_bytes_new_take(packed, packed_bytes);
}

struct described_function description_unpack(GBytes *packed)
{
    struct reader bytes = reader_over(g_bytes_get_data(packed, NULL), g_bytes_get_size(packed));
    const struct description *description = (const void *)reader_bytes(&bytes, sizeof(*description));
    struct described_function function = {.facts = description->facts};
    for (enum description_piece piece = 0; piece < PIECES; piece++)
        function.pieces[piece] = reader_slice(&bytes, description->sizes[piece]);
    return function;
}

frame_id interpreters_frame(uint64_t word, GBytes *description, const struct numbered_files *files,
                            struct profile *dictionary)
{
    const struct interpreter_reader *reader = reader_of(word_interpreter(word));
    if (word_tag(word) == TAG_NATIVE_MISSING)
        return profile_add_named_frame(dictionary, MARKER_NATIVE_MISSING, FRAME_MARKER);
    if (word_tag(word) == TAG_OWN_MISSING) {
        g_autofree char *name = g_strdup_printf("[%s" MARKER_MISSING_SUFFIX, reader->name);
        return profile_add_named_frame(dictionary, name, FRAME_MARKER);
    }
    struct frame frame = {.kind = FRAME_INTERPRETED, .runtime = reader->runtime};
    if (description) {
        struct described_function function = description_unpack(description);
        function.files = files;
        reader->name_frame(&function, word & TAG_VALUE_MASK, dictionary, &frame);
    }
    if (!frame.name) {
        frame.name = profile_intern(dictionary, NAME_UNKNOWN);
        frame.flags = FRAME_UNNAMED;
    }
    return profile_add_frame(dictionary, &frame);
}

bool interpreters_gives_way(enum interpreter interpreter, const struct profile *dictionary, frame_id frame,
                            bool has_called_function)
{
    const struct interpreter_reader *reader = reader_of(interpreter);
    const struct frame *native = profile_frame(dictionary, frame);
    if (!reader->is_dispatcher)
        return false;
    return native->flags & FRAME_UNNAMED ? has_called_function
                                         : reader->is_dispatcher(profile_string(dictionary, native->name));
}

const char *interpreters_explain_call(enum interpreter interpreter, const struct profile *dictionary,
                                      const frame_id *frames, size_t count)
{
    const struct interpreter_reader *reader = reader_of(interpreter);
    return reader->explain_call ? reader->explain_call(dictionary, frames, count) : NULL;
}
