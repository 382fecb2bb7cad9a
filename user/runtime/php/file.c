#include "runtime/php/file.h"

#include <string.h>

#include "runtime/php/versions.h"

/* The hybrid loop holds the commonest handlers. The others are a few instructions that call them. */
#define LEAST_HYBRID_LOOP_BYTES 8192

/* The loop, and then what lies between it and C that calls PHP. */
static const struct {
    const char *name;
    uint32_t flags;
} marked[] = {
    {"execute_ex", UNWIND_INTERPRETER_LOOP},
    {"zend_call_function", UNWIND_PASSES_CALL | UNWIND_CALLS_BUILTINS},
    {"zend_call_known_function", UNWIND_PASSES_CALL},
    {"zend_call_known_instance_method_with_2_params", UNWIND_PASSES_CALL},
    {"zend_call_method", UNWIND_PASSES_CALL},
    {"zend_execute", UNWIND_PASSES_CALL},
    {"dtrace_execute_ex", UNWIND_PASSES_CALL},
};

struct exports {
    uint64_t globals, frameless_functions, fiber_class, pcre, pcre_bytes;
    bool is_thread_safe;
    struct function_mark marks[G_N_ELEMENTS(marked)];
};

static void note_export(const char *name, uint64_t address, uint64_t size, void *data)
{
    struct exports *exports = data;
    if (!strchr("depz", *name))
        return;
    if (strcmp(name, "php_pcre2_jit_match") == 0) {
        exports->pcre = address;
        exports->pcre_bytes = size;
    }
    if (strcmp(name, "executor_globals") == 0)
        exports->globals = address;
    else if (strcmp(name, "zend_flf_functions") == 0)
        exports->frameless_functions = address;
    else if (strcmp(name, "zend_ce_fiber") == 0)
        exports->fiber_class = address;
    exports->is_thread_safe |= strcmp(name, "executor_globals_id") == 0;
    for (size_t i = 0; i < G_N_ELEMENTS(marked); i++) {
        if (strcmp(name, marked[i].name) == 0)
            exports->marks[i] = (struct function_mark){address, size, marked[i].flags};
    }
}

/* From the first release candidate on, a version's structures stay as they are. */
static bool is_early(const char *version)
{
    return strstr(version, ".0-dev") || strstr(version, "alpha") || strstr(version, "beta");
}

static bool find_layout(const char *version, struct php_layout *layout, unsigned *minor)
{
    *minor = g_ascii_digit_value(version[2]);
    return g_str_has_prefix(version, "8.") && version[3] == '.' && !is_early(version) &&
           php_find_layout(*minor, layout);
}

bool php_file_read(struct object_file *object, struct php_file *file, GArray *marks, GError **error)
{
    *file = (struct php_file){0};
    struct exports exports = {0};
    object_file_for_each_export(object, note_export, &exports);
    if (!exports.marks[0].size || (!exports.globals && !exports.is_thread_safe))
        return true;
    /* No symbol has it before 8.3, but every build can send this header. */
    if (!object_file_find_text(object, "X-Powered-By: PHP/", file->version, sizeof(file->version)))
        return fail(error, "it holds PHP, but does not say which version");
    g_strcanon(file->version, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-+~", '?');
    if (exports.is_thread_safe)
        return fail(error, "it is PHP %s, but a thread-safe (ZTS) build, which hearth does not read",
                    file->version);
    struct php_layout *layout = &file->layout;
    unsigned minor;
    if (!find_layout(file->version, layout, &minor))
        return fail(error, "it is PHP %s, and hearth reads the releases from 8.0 to 8.%d", file->version,
                    PHP_NEWEST_MINOR);
    layout->current_execute_data += exports.globals;
    layout->frameless_functions = exports.frameless_functions;
    layout->fiber_class = exports.fiber_class;
    for (uint64_t i = 0, offset, address;
         object_file_code_segment(object, i, &offset, &address) && address <= exports.pcre; i++)
        layout->pcre_offset = exports.pcre - address + offset;
    layout->pcre_bytes = exports.pcre_bytes;
    layout->opline_place = exports.marks[0].size >= LEAST_HYBRID_LOOP_BYTES ? PHP_OPLINE_IN_REGISTER
                           : minor < 5                                      ? PHP_OPLINE_IN_FRAME
                                                                            : PHP_OPLINE_ELSEWHERE;
    if (marks)
        g_array_append_vals(marks, exports.marks, G_N_ELEMENTS(exports.marks));
    return true;
}
