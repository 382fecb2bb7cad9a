#include "capture/stacks/namer.h"

#include "base/guard.h"
#include "base/interner.h"
#include "runtime/interleave.h"
#include "runtime/interpreters.h"
#include "symbolize/native.h"

struct namer {
    struct code_view code;
    struct kernel_symbols *kernel;
    struct profile *dictionary;
    /* Native words, hashes of interpreted frames and kernel addresses, which cannot be mistaken for each
     * other, and the frames of each. */
    struct interner *words;
    GArray *starts; /* by word, and one more: where its frames begin */
    GArray *frames;
    GArray *joined;    /* the words of the stack in hand */
    bool lacks_source; /* of a name in that stack: a file, or a description */
    struct memory_pool *pool;
    size_t charged_bytes;
};

static void begin_dictionary(struct namer *namer)
{
    interner_destroy(namer->words);
    namer->words = interner_create();
    namer->dictionary = profile_create();
    g_array_set_size(namer->starts, 1);
    g_array_set_size(namer->frames, 0);
}

struct namer *namer_create(const struct code_view *code, struct kernel_symbols *kernel,
                           struct memory_pool *pool)
{
    struct namer *namer = g_new(struct namer, 1);
    *namer = (struct namer){
        .code = *code,
        .kernel = kernel,
        .pool = pool,
        .starts = g_array_new(FALSE, TRUE, sizeof(guint)),
        .joined = g_array_new(FALSE, FALSE, sizeof(__u64)),
        .frames = g_array_new(FALSE, FALSE, sizeof(frame_id)),
    };
    begin_dictionary(namer);
    return namer;
}

void namer_destroy(struct namer *namer)
{
    if (!namer)
        return;
    kernel_symbols_destroy(namer->kernel);
    profile_destroy(namer->dictionary);
    interner_destroy(namer->words);
    g_array_unref(namer->starts);
    g_array_unref(namer->frames);
    g_array_unref(namer->joined);
    g_free(namer);
}

struct profile *namer_dictionary(const struct namer *namer)
{
    return namer->dictionary;
}

/* It is held twice while it is replaced. */
void namer_charge_dictionary(struct namer *namer)
{
    size_t bytes = profile_memory_bytes(namer->dictionary) + interner_memory_bytes(namer->words) +
                   namer->starts->len * sizeof(guint) + namer->frames->len * sizeof(frame_id);
    memory_pool_recharge(namer->pool, &namer->charged_bytes, 2 * bytes);
}

struct profile *namer_replace_dictionary(struct namer *namer)
{
    struct profile *old = namer->dictionary;
    begin_dictionary(namer);
    return old;
}

/* In a file that could not be read, or outside any known file, where `path` is NULL. */
static void append_unnamed(struct namer *namer, const char *path, uint64_t address, GArray *frames)
{
    g_autofree char *name = bracketed_name(path ? path : NAME_UNKNOWN);
    struct frame frame = {.address = address,
                          .name = profile_intern(namer->dictionary, name),
                          .flags = FRAME_UNNAMED | FRAME_UNREAD};
    frame.module = profile_intern(namer->dictionary, path);
    frame_id id = profile_add_frame(namer->dictionary, &frame);
    g_array_append_val(frames, id);
}

static bool append_remembered(const struct namer *namer, uint64_t word, GArray *frames)
{
    uint32_t number;
    if (!interner_find(namer->words, &word, sizeof(word), &number))
        return false;
    const guint *start = &g_array_index(namer->starts, guint, number);
    g_array_append_vals(frames, &g_array_index(namer->frames, frame_id, start[0]), start[1] - start[0]);
    return true;
}

/* The word's frames are those from `first` on. */
static void remember(struct namer *namer, uint64_t word, const GArray *frames, guint first)
{
    interner_add(namer->words, &word, sizeof(word));
    g_array_append_vals(namer->frames, &g_array_index(frames, frame_id, first), frames->len - first);
    g_array_append_val(namer->starts, namer->frames->len);
}

static struct object_file *open_file(struct namer *namer, struct process *process, struct code_file *file)
{
    size_t mapping_count;
    if (file && code_file_is_closed(file))
        process_table_mappings(namer->code.processes, process, &mapping_count);
    return file ? code_tables_open_object(namer->code.tables, namer->code.processes, file, process) : NULL;
}

static void append_native(struct namer *namer, struct process *process, uint64_t word, GArray *frames)
{
    if (append_remembered(namer, word, frames))
        return;
    guint first = frames->len;
    struct code_tables *tables = namer->code.tables;
    struct code_file *file = code_tables_by_number(tables, word_file(word));
    struct object_file *object = open_file(namer, process, file);
    unsigned setbacks = guard_setbacks();
    if (object)
        symbolize_native(namer->dictionary, object, (uint32_t)word, frames);
    else if (file && file->object)
        symbolize_unread(namer->dictionary, file->object, (uint32_t)word, frames);
    else
        append_unnamed(namer, file ? file->path : NULL, (uint32_t)word, frames);
    if (object && guard_setbacks() != setbacks)
        code_tables_tell_of_setback(tables, file);
    else if (!object && file && file->object)
        namer->lacks_source = true;
    else
        remember(namer, word, frames, first);
}

/* Generated code; or a file that had no table, when there was no room to send the raw stack. */
static void append_address(struct namer *namer, struct process *process, int64_t time_ns, uint64_t address,
                           GArray *frames)
{
    const struct mapping *mapping =
        process_table_find_mapping(namer->code.processes, process, address, time_ns);
    if (!mapping) {
        append_unnamed(namer, NULL, address, frames);
        return;
    }
    const struct code_file *file = code_tables_for_mapping(namer->code.tables, process->pid, mapping);
    const char *path = mapping->file ? mapping->file->reference.path : NULL;
    if (file && file->image.table.file) {
        append_native(namer, process,
                      word_native(file->number, (uint32_t)code_file_offset(file, mapping, address)), frames);
    } else if (path && !file) {
        code_tables_tell_of_unread(namer->code.tables, mapping->file);
        append_unnamed(namer, path, address - mapping->start + mapping->file_offset, frames);
    } else {
        g_autofree char *name = bracketed_name(path ? path : NAME_UNKNOWN);
        struct generated_frame frame = {address, time_ns, name};
        frame_id id = runtimes_stand_in(namer->code.runtimes, process, &frame, namer->dictionary);
        g_array_append_val(frames, id);
    }
}

struct file_reading {
    struct namer *namer;
    struct process *process;
    bool has_failed;
};

static bool read_numbered_file(void *data, uint32_t number, uint64_t address, void *buffer, size_t size)
{
    struct file_reading *reading = data;
    const struct object_file *object = open_file(reading->namer, reading->process,
                                                 code_tables_by_number(reading->namer->code.tables, number));
    reading->has_failed |= !object || !object_file_read(object, address, buffer, size);
    return !reading->has_failed;
}

static void append_interpreted(struct namer *namer, struct process *process, const __u64 words[2],
                               const struct descriptions *descriptions, GArray *frames)
{
    /* Finding it counts as a use. */
    GBytes *description = descriptions->find(descriptions->data, words[0] & WORD_PAYLOAD_MASK);
    uint64_t key = word_make(WORD_FUNCTION, hash_word(words[0], words[1]));
    if (append_remembered(namer, key, frames))
        return;
    struct file_reading reading = {.namer = namer, .process = process};
    frame_id id = interpreters_frame(
        words[1], description, &(struct numbered_files){read_numbered_file, &reading}, namer->dictionary);
    g_array_append_val(frames, id);
    if (description && !reading.has_failed)
        remember(namer, key, frames, frames->len - 1);
    else
        namer->lacks_source = true;
}

/* The interpreter whose code the word is, or INTERPRETERS. */
static enum interpreter interpreter_at(struct namer *namer, const __u64 *words)
{
    if (word_kind(words[0]) == WORD_FUNCTION)
        return word_interpreter(words[1]);
    const struct code_file *file = word_kind(words[0]) == WORD_NATIVE
                                       ? code_tables_by_number(namer->code.tables, word_file(words[0]))
                                       : NULL;
    return file && file->interpreter ? file->interpreter->interpreter : INTERPRETERS;
}

/* `caller` is the place of the interpreter's innermost frame. */
static void explain_call(struct namer *namer, enum interpreter interpreter, guint caller, GArray *frames)
{
    const char *marker =
        interpreters_explain_call(interpreter, namer->dictionary,
                                  &g_array_index(frames, frame_id, caller - 1), frames->len - caller + 1);
    if (marker)
        g_array_insert_vals(frames, caller,
                            &(frame_id){profile_add_named_frame(namer->dictionary, marker, FRAME_MARKER)}, 1);
}

/* Takes back the frames from `first` on, which are the native word's, if they give way to those of an
 * interpreter. `met` has a bit for each interpreter that has a function further in. */
static void give_way(struct namer *namer, const __u64 *word, unsigned met, guint first, GArray *frames)
{
    enum interpreter interpreter = interpreter_at(namer, word);
    if (interpreter != INTERPRETERS && frames->len > first &&
        interpreters_gives_way(interpreter, namer->dictionary,
                               g_array_index(frames, frame_id, frames->len - 1), met >> interpreter & 1))
        g_array_set_size(frames, first);
}

/* Whether the two words are of different files, or only the first is native. */
static bool leaves_file(uint64_t callee, uint64_t caller)
{
    return word_kind(callee) == WORD_NATIVE && callee >> 32 != caller >> 32;
}

bool namer_user_stack(struct namer *namer, struct process *process, int64_t time_ns,
                      struct walked_stack stack, const struct descriptions *descriptions, GArray *frames)
{
    unsigned setbacks = guard_setbacks();
    namer->lacks_source = false;
    interleave(stack.words, stack.depth, stack.end, g_array_set_size(namer->joined, 0));
    const __u64 *words = (const __u64 *)namer->joined->data;
    enum interpreter calling = INTERPRETERS;
    guint caller = 0, met = 0;
    bool is_interpreted = interleave_count_native(stack.words, stack.depth) < stack.depth;
    for (size_t i = 0, count = namer->joined->len; i < count && memory_pool_has_room(namer->pool, 0);) {
        size_t taken = 1, known_frames = profile_frame_count(namer->dictionary);
        if (calling == INTERPRETERS && i > 0 && leaves_file(words[i - 1], words[i])) {
            calling = interpreter_at(namer, words + i);
            caller = frames->len;
        }
        if (word_kind(words[i]) == WORD_NATIVE) {
            guint first = frames->len;
            append_native(namer, process, words[i], frames);
            if (stack.has_inlined_calls)
                g_array_set_size(frames, MIN(frames->len, first + 1));
            if (is_interpreted && i > 0)
                give_way(namer, words + i, met, first, frames);
        } else if (word_kind(words[i]) == WORD_ADDRESS) {
            append_address(namer, process, time_ns, words[i], frames);
        } else if (word_kind(words[i]) == WORD_FUNCTION) {
            append_interpreted(namer, process, words + i, descriptions, frames);
            met |= 1U << word_interpreter(words[i + 1]);
            taken = 2;
        } else if (word_kind(words[i]) == WORD_INTERPRETER) {
            g_array_append_vals(frames,
                                &(frame_id){interpreters_frame(words[i], NULL, NULL, namer->dictionary)}, 1);
        } else {
            taken = runtimes_name_words(namer->code.runtimes, process, words + i, count - i,
                                        namer->dictionary, frames);
        }
        i += taken;
        if (profile_frame_count(namer->dictionary) != known_frames)
            namer_charge_dictionary(namer);
    }
    if (calling != INTERPRETERS && caller < frames->len)
        explain_call(namer, calling, caller, frames);
    if (stack.end != WALK_WHOLE) {
        const char *name = stack.end == WALK_TRUNCATED ? MARKER_TRUNCATED : MARKER_INCOMPLETE;
        frame_id marker = profile_add_named_frame(namer->dictionary, name, FRAME_MARKER);
        g_array_append_val(frames, marker);
    }
    return !namer->lacks_source && guard_setbacks() == setbacks;
}

void namer_kernel_stack(struct namer *namer, const __u64 *addresses, size_t depth, GArray *frames)
{
    for (size_t i = 0; i < depth; i++) {
        /* All but the first are return addresses. */
        uint64_t address = addresses[i] - (i > 0);
        if (append_remembered(namer, address, frames))
            continue;
        bool lasting;
        frame_id id = symbolize_kernel(namer->kernel, namer->dictionary, address, &lasting);
        g_array_append_val(frames, id);
        if (lasting)
            remember(namer, address, frames, frames->len - 1);
    }
}
