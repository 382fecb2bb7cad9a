#include "runtime/v8/file.h"

#include <string.h>

#include "base/wildcards.h"
#include "runtime/v8/versions.h"

#define POSTMORTEM_PREFIX "v8dbg_"
#define BUILTIN_PREFIX "Builtins_"

enum {
    LEAST_BUILTINS_BYTES = 256 << 10,
    MOST_BUILTINS = 8192,
    OPERAND_SCALES = 3,
};

#define MEMBER(name) offsetof(struct v8_layout, name)

/* V8 describes some of its layout in constants for debuggers. Those that a build may choose are taken from
 * there, and the others show a build that is unlike its version's usual one. A name may go on with a type. */
static const struct constant {
    const char *name;
    size_t member;
    bool is_chosen_by_build;
} constants[] = {
    {"type_SharedFunctionInfo__", MEMBER(type.shared), true},
    {"type_Script__", MEMBER(type.script), true},
    {"type_DebugInfo__", MEMBER(type.debug_info), true},
    {"type_ScopeInfo__", MEMBER(type.scope_info), true},
    {"type_BytecodeArray__", MEMBER(type.bytecode), true},
    {"type_Code__", MEMBER(type.code), true},
    {"type_InstructionStream__", MEMBER(type.stream), true},
    {"class_Code__instruction_start__uintptr_t", MEMBER(code.instructions), true},
    {"class_JSFunction__shared__", MEMBER(function_shared), false},
    {"class_SharedFunctionInfo__name_or_scope_info__", MEMBER(shared.name_or_scope_info), false},
    {"class_SharedFunctionInfo__script_", MEMBER(shared.script), false},
    {"class_Code__flags__", MEMBER(code.flags), false},
    {"class_Code__instruction_size__", MEMBER(code.instruction_size), false},
    {"CodeKindBaseline", MEMBER(code.baseline_kind), false},
    {"DeoptimizationDataLiteralArrayIndex", MEMBER(deoptimization.literals), false},
    {"DeoptimizationDataInliningPositionsIndex", MEMBER(deoptimization.inlining_positions), false},
};

/* The interpreter, and what lies between a caller and its callee when nothing else does. */
static const char *const passers[] = {
    "*Handler",
    "Interpreter*",
    "Baseline*",
    "CEntry*",
    "*CEntry",
    "JS*Entry*",
    "JS*ConstructStub*",
    "Call_*",
    "CallFunction*",
    "CallApiCallback*",
    "CallBoundFunction",
    "CallVarargs",
    "CallForwardVarargs",
    "CallWith*",
    "Construct*",
    "AdaptorWithBuiltinExitFrame*",
    "Resume*Trampoline",
};

struct builtin {
    uint64_t address;
    bool passes_call;
};

struct symbols {
    bool is_node;
    uint64_t major, minor, node_version, integer_shift;
    uint64_t bytecode_sizes, bytecode_sizes_bytes;
    uint64_t constants[G_N_ELEMENTS(constants)];
    GArray *builtins;
};

static void note_export(const char *name, uint64_t address, uint64_t size, void *data)
{
    (void)address, (void)size;
    ((struct symbols *)data)->is_node |= *name == 'n' && strcmp(name, "node_module_register") == 0;
}

static void note_builtin(struct symbols *symbols, const char *name, uint64_t address)
{
    struct builtin builtin = {.address = address};
    for (size_t i = 0; !builtin.passes_call && i < G_N_ELEMENTS(passers); i++)
        builtin.passes_call = wildcards_match(passers[i], name);
    if (symbols->builtins->len < MOST_BUILTINS)
        g_array_append_val(symbols->builtins, builtin);
}

static void note_symbol(const char *name, uint64_t address, uint64_t size, void *data)
{
    struct symbols *symbols = data;
    if (g_str_has_prefix(name, BUILTIN_PREFIX)) {
        note_builtin(symbols, name + strlen(BUILTIN_PREFIX), address);
    } else if (strcmp(name, POSTMORTEM_PREFIX "SmiShiftSize") == 0) {
        symbols->integer_shift = address;
    } else if (g_str_has_prefix(name, POSTMORTEM_PREFIX)) {
        for (size_t i = 0; i < G_N_ELEMENTS(constants); i++) {
            if (g_str_has_prefix(name + strlen(POSTMORTEM_PREFIX), constants[i].name))
                symbols->constants[i] = address;
        }
    } else if (strcmp(name, "_ZN2v88internal7Version6major_E") == 0) {
        symbols->major = address;
    } else if (strcmp(name, "_ZN2v88internal7Version6minor_E") == 0) {
        symbols->minor = address;
    } else if (strcmp(name, "_ZZ21napi_get_node_versionE7version") == 0) {
        symbols->node_version = address;
    } else if (strcmp(name, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE") == 0) {
        symbols->bytecode_sizes = address;
        symbols->bytecode_sizes_bytes = size;
    }
}

/* 0 if the file holds nothing for it, as for a variable that is 0. */
static uint32_t number_at(const struct object_file *object, uint64_t address)
{
    uint32_t number;
    return address && object_file_read(object, address, &number, sizeof(number)) ? number : 0;
}

static void spell_version(const struct object_file *object, const struct symbols *symbols,
                          struct v8_file *file)
{
    uint32_t node[3];
    unsigned major = number_at(object, symbols->major), minor = number_at(object, symbols->minor);
    if (symbols->node_version && object_file_read(object, symbols->node_version, node, sizeof(node)))
        g_snprintf(file->version, sizeof(file->version), "%u.%u.%u (V8 %u.%u)", node[0], node[1], node[2],
                   major, minor);
    else
        g_snprintf(file->version, sizeof(file->version), "with V8 %u.%u", major, minor);
}

/* With compressed pointers, small integers lie in the lower half of a word. */
static bool take_constants(const struct object_file *object, const struct symbols *symbols,
                           struct v8_layout *layout)
{
    bool has_streams = layout->type.stream != layout->type.code;
    for (size_t i = 0; i < G_N_ELEMENTS(constants); i++) {
        __u16 *member = (__u16 *)((char *)layout + constants[i].member);
        uint32_t value = symbols->constants[i] ? number_at(object, symbols->constants[i]) : *member;
        if (value != *member && !constants[i].is_chosen_by_build)
            return false;
        *member = (__u16)value;
    }
    if (!has_streams)
        layout->type.stream = layout->type.code;
    return number_at(object, symbols->integer_shift) == 31;
}

static int compare_builtins(const void *first, const void *second)
{
    const struct builtin *a = first, *b = second;
    return (a->address > b->address) - (a->address < b->address);
}

/* Their symbols may have no sizes. With no symbols at all, none would have a name, and all give way. */
static void list_marks(GArray *builtins, GArray *marks)
{
    const uint32_t passes = UNWIND_ENGINE_CODE | UNWIND_PASSES_CALL;
    struct function_mark whole = {0, LEAST_BUILTINS_BYTES, builtins->len ? UNWIND_ENGINE_CODE : passes};
    g_array_append_val(marks, whole);
    g_array_sort(builtins, compare_builtins);
    const struct builtin *first = (const struct builtin *)builtins->data;
    for (guint i = 0; i < builtins->len; i++) {
        uint64_t size = i + 1 < builtins->len ? first[i + 1].address - first[i].address : UINT32_MAX;
        if (first[i].passes_call)
            g_array_append_vals(marks, &(struct function_mark){first[i].address, size, passes}, 1);
    }
}

bool v8_file_read(struct object_file *object, struct v8_file *file, GArray *marks, GError **error)
{
    *file = (struct v8_file){0};
    g_autoptr(GArray) builtins = g_array_new(FALSE, FALSE, sizeof(struct builtin));
    struct symbols symbols = {.builtins = builtins};
    object_file_for_each_export(object, note_export, &symbols);
    if (!symbols.is_node)
        return true;
    object_file_for_each_own_symbol(object, note_symbol, &symbols);
    if (!symbols.major)
        return fail(error, "it holds Node, but no symbols for its V8");
    spell_version(object, &symbols, file);
    struct v8_layout *layout = &file->layout;
    if (!v8_find_layout(number_at(object, symbols.major), number_at(object, symbols.minor), layout))
        return fail(error, "it is Node %s, and hearth reads Node " V8_KNOWN_NODES, file->version);
    if (!take_constants(object, &symbols, layout))
        return fail(error, "it is Node %s, but not built as hearth knows it", file->version);
    layout->bytecode_sizes = symbols.bytecode_sizes;
    layout->bytecode_count = (__u16)(symbols.bytecode_sizes_bytes / OPERAND_SCALES);
    /* The version is a variable, and those follow all constants. */
    layout->constants_end = MIN(symbols.major, UINT32_MAX);
    list_marks(builtins, marks);
    return true;
}
