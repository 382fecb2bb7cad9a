#include "runtime/cpython/file.h"

#include <string.h>

#include "runtime/cpython/versions.h"

#define LOOP_NAME "_PyEval_EvalFrameDefault"

enum {
    LEVEL_CANDIDATE = 0xc, /* from the first release candidate on, a version's structures stay as they are */
    MOST_MARKS = 128,
};

/* Py_Version came with 3.11. An earlier version is told by the newest of these that it exports. */
static const struct {
    const char *name;
    uint32_t version;
} first_exports[] = {
    {"Py_NewRef", 0x030a0000},     {"PyCMethod_New", 0x03090000}, {"Py_RunMain", 0x03080000},
    {"PyContext_New", 0x03070000}, {LOOP_NAME, 0x03060000},
};

struct exports {
    uint64_t runtime, code_type, version_address;
    uint32_t least_version;
    bool has_loop, has_frames, is_python_2;
};

static void note_export(const char *name, uint64_t address, uint64_t size, void *data)
{
    (void)size;
    struct exports *exports = data;
    if (strncmp(name + (*name == '_'), "Py", 2) != 0)
        return;
    if (strcmp(name, "_PyRuntime") == 0)
        exports->runtime = address;
    else if (strcmp(name, "PyCode_Type") == 0)
        exports->code_type = address;
    else if (strcmp(name, "Py_Version") == 0)
        exports->version_address = address;
    exports->has_loop |= strcmp(name, LOOP_NAME) == 0;
    exports->has_frames |= strcmp(name, "PyEval_EvalFrameEx") == 0;
    exports->is_python_2 |= strcmp(name, "PyString_Type") == 0;
    for (size_t i = 0; i < G_N_ELEMENTS(first_exports); i++) {
        if (strcmp(name, first_exports[i].name) == 0)
            exports->least_version = MAX(exports->least_version, first_exports[i].version);
    }
}

static bool holds_python(const struct exports *exports)
{
    return exports->code_type && (exports->has_loop || exports->has_frames);
}

/* 0 if it cannot be read. */
static uint64_t word_at(const struct object_file *object, uint64_t address)
{
    uint64_t word;
    return address && object_file_read(object, address, &word, sizeof(word)) ? word : 0;
}

/* From 3.13, _PyRuntime begins with a table of offsets for readers such as this. These are places in it. */
enum {
    DEBUG_IS_FREE_THREADED = 16,
    DEBUG_INTERPRETERS_HEAD = 40,
    DEBUG_INTERPRETER_NEXT = 64,
    DEBUG_THREADS_HEAD = 72,
};

static bool has_debug_offsets(const struct object_file *object, const struct exports *exports)
{
    uint64_t cookie = word_at(object, exports->runtime);
    return memcmp(&cookie, "xdebugpy", sizeof(cookie)) == 0;
}

/* The interpreter's state is the structure that builds and patch releases are most likely to change. */
static void take_debug_offsets(const struct object_file *object, uint64_t runtime,
                               struct cpython_layout *layout)
{
    layout->interpreters_head = word_at(object, runtime + DEBUG_INTERPRETERS_HEAD);
    layout->interpreter.next = (__u16)word_at(object, runtime + DEBUG_INTERPRETER_NEXT);
    layout->interpreter.threads_head = (__u16)word_at(object, runtime + DEBUG_THREADS_HEAD);
}

/* PyCode_Type.tp_basicsize shows a build whose objects have another head, such as one with Py_TRACE_REFS. */
static bool has_expected_code_size(const struct object_file *object, const struct cpython_layout *layout)
{
    return word_at(object, layout->code_type + layout->object_bytes + 16) == layout->code.bytes;
}

static void spell_version(struct cpython_file *file, const struct exports *exports, uint32_t version,
                          bool is_free_threaded)
{
    g_autoptr(GString) text = g_string_new(NULL);
    unsigned level = version >> 4 & 15;
    if (!version)
        g_string_append(text, exports->is_python_2 ? "2" : "3.5 or older");
    else
        g_string_printf(text, "%u.%u", version >> 24, version >> 16 & 255);
    if (exports->version_address)
        g_string_append_printf(text, ".%u", version >> 8 & 255);
    if (exports->version_address && level < LEVEL_CANDIDATE)
        g_string_append_printf(text, "%x%u", level, version & 15);
    g_snprintf(file->version, sizeof(file->version), "%s%s", text->str,
               is_free_threaded ? ", free-threaded" : "");
}

bool cpython_file_read(struct object_file *object, struct cpython_file *file, GError **error)
{
    *file = (struct cpython_file){0};
    struct exports exports = {0};
    object_file_for_each_export(object, note_export, &exports);
    /* From 3.10 a section shows it even in a program that exports none of it. */
    bool is_hidden = !holds_python(&exports) && object_file_has_section(object, ".PyRuntime");
    if (is_hidden)
        object_file_for_each_own_symbol(object, note_export, &exports);
    if (!holds_python(&exports))
        return !is_hidden || fail(error, "it holds Python, but no symbols for it");
    uint32_t version =
        exports.version_address ? (uint32_t)word_at(object, exports.version_address) : exports.least_version;
    bool has_offsets = has_debug_offsets(object, &exports);
    bool is_free_threaded = has_offsets && word_at(object, exports.runtime + DEBUG_IS_FREE_THREADED) == 1;
    spell_version(file, &exports, version, is_free_threaded);

    struct cpython_layout *layout = &file->layout;
    if (version >> 24 != 3 || (exports.version_address && (version >> 4 & 15) < LEVEL_CANDIDATE) ||
        !cpython_find_layout(version >> 16 & 255, is_free_threaded, layout))
        return fail(error, "it is Python %s, and hearth reads the releases from 3.%d to 3.%d", file->version,
                    CPYTHON_OLDEST_MINOR, CPYTHON_NEWEST_MINOR);
    if (has_offsets)
        take_debug_offsets(object, exports.runtime, layout);
    layout->interpreters_head += exports.runtime;
    layout->code_type = exports.code_type;
    if (!exports.runtime || !exports.has_loop || !has_expected_code_size(object, layout))
        return fail(error, "it is Python %s, but not built as hearth knows it", file->version);
    return true;
}

/* What lies between a caller's loop and its callee's when nothing else does. */
static const char *const passers[] = {
    "PyEval_EvalFrameEx",
    "PyIter_Send",
    "PyGen_am_send",
    "PyObject_Call",
    "PyObject_Vectorcall",
    "PyVectorcall_Call",
    "_PyEval_EvalCode",
    "_PyEval_EvalFrame",
    "_PyEval_EvalCodeWithName",
    "_PyEval_Vector",
    "_PyGen_Send",
    "_PyFunction_Vectorcall",
    "_PyObject_Call",
    "_PyObject_Vectorcall",
    "_PyObject_VectorcallTstate",
    "_PyVectorcall_Call",
    "call_function",
    "do_call_core",
    "function_code_fastcall",
    "gen_send_ex",
    "gen_send_ex2",
    "method_vectorcall",
    "py_trampoline_evaluator",
};

/* A compiler's copies of a function have a suffix after a dot. */
static bool is_function(const char *symbol, const char *name)
{
    return *symbol == *name && g_str_has_prefix(symbol, name) &&
           (!symbol[strlen(name)] || symbol[strlen(name)] == '.');
}

static void note_mark(const char *name, uint64_t address, uint64_t size, void *data)
{
    GArray *marks = data;
    struct function_mark mark = {address, size, is_function(name, LOOP_NAME) ? UNWIND_INTERPRETER_LOOP : 0};
    for (size_t i = 0; !mark.flags && marks->len < MOST_MARKS && i < G_N_ELEMENTS(passers); i++)
        mark.flags = is_function(name, passers[i]) ? UNWIND_PASSES_CALL : 0;
    if (mark.flags && marks->len < 2 * MOST_MARKS)
        g_array_append_val(marks, mark);
}

void cpython_file_list_marks(struct object_file *object, GArray *marks)
{
    object_file_for_each_own_symbol(object, note_mark, marks);
}
