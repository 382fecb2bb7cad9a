#include "runtime/ruby/file.h"

#include <string.h>

#include "object/decode/instruction.h"
#include "runtime/ruby/loads.h"
#include "runtime/ruby/versions.h"

enum {
    LEAST_CORE_BYTES = 12 << 10, /* it has some 200 instructions of Ruby's to handle */
    MOST_LOOP_BYTES = 8 << 10,
    MOST_HELPER_BYTES = 1 << 10,
    MOST_FUNCALL_CALLEES = 16,
    MOST_DATA_BYTES = 16 << 20,
};

struct symbols {
    uint64_t version, patchlevel, during_gc, iseq_eval, funcallv, basic_object;
    uint64_t vm_exec, vm_pointer, global_symbols; /* 0 where they are hidden */
};

static void note_symbol(const char *name, uint64_t address, uint64_t size, void *data)
{
    (void)size;
    if (*name != 'r')
        return;
    struct symbols *symbols = data;
    const struct {
        const char *name;
        uint64_t *address;
    } wanted[] = {
        {"ruby_version", &symbols->version},
        {"ruby_patchlevel", &symbols->patchlevel},
        {"rb_during_gc", &symbols->during_gc},
        {"rb_iseq_eval", &symbols->iseq_eval},
        {"rb_funcallv", &symbols->funcallv},
        {"rb_cBasicObject", &symbols->basic_object},
        {"rb_vm_exec", &symbols->vm_exec},
        {"ruby_current_vm_ptr", &symbols->vm_pointer},
        {"ruby_global_symbols", &symbols->global_symbols},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
        if (strcmp(name, wanted[i].name) == 0)
            *wanted[i].address = address;
    }
}

/* NULL unless it is a release that is known. A preview or a snapshot has the patch level -1. */
static const struct ruby_version *read_version(const struct object_file *object,
                                               const struct symbols *symbols, struct ruby_file *file)
{
    char text[12] = "";
    int32_t patchlevel = 0;
    object_file_read(object, symbols->version, text, sizeof(text) - 1);
    object_file_read(object, symbols->patchlevel, &patchlevel, sizeof(patchlevel));
    text[strspn(text, "0123456789.")] = '\0';
    g_snprintf(file->version, sizeof(file->version), "%s%s", *text ? text : "of no known version",
               patchlevel < 0 ? "dev" : "");
    char *end;
    guint64 major = g_ascii_strtoull(text, &end, 10);
    if (*end != '.' || patchlevel < 0)
        return NULL;
    return ruby_find_version((unsigned)major, (unsigned)g_ascii_strtoull(end + 1, NULL, 10));
}

/* rb_during_gc gives a bit of ruby_current_vm_ptr->objspace->flags, unless the collector is a module. */
static void find_vm(const struct object_file *object, const struct symbols *symbols,
                    struct ruby_layout *layout)
{
    uint8_t code[96];
    struct load_chain chain = {0};
    if (object_file_read(object, symbols->during_gc, code, sizeof(code)))
        chain = load_chain_decode(HOST_MACHINE, reader_over(code, sizeof(code)), symbols->during_gc);
    bool is_indirect = chain.count == 4 && chain.offsets[1] == 0;
    const uint64_t *members = chain.offsets + 1 + is_indirect;
    layout->vm_pointer = symbols->vm_pointer;
    if (chain.count != 3U + is_indirect || members[0] > UINT16_MAX || members[1] > UINT16_MAX)
        return;
    layout->vm_pointer = chain.offsets[0];
    layout->vm_pointer_is_indirect = is_indirect;
    layout->vm.objspace = (__u16)members[0];
    layout->gc_flags = (__u16)members[1];
}

/* The one place in the file's data that begins as ruby_global_symbols does: with a count, and two null
 * pointers. 0 if there are none or several. */
static uint64_t find_global_symbols(const struct object_file *object, uint64_t first_word)
{
    const uint64_t wanted[] = {first_word, 0, 0};
    uint64_t address = 0, found = 0;
    g_autoptr(GBytes) bytes = object_file_read_section(object, ".data", MOST_DATA_BYTES, &address);
    size_t size = 0;
    const uint8_t *data = bytes ? g_bytes_get_data(bytes, &size) : NULL;
    for (size_t offset = 0; offset + sizeof(wanted) <= size; offset += 8) {
        if (memcmp(data + offset, wanted, sizeof(wanted)) != 0)
            continue;
        if (found)
            return 0;
        found = address + offset;
    }
    return found;
}

static bool is_core_of(const struct function_index *functions, struct function_extent loop,
                       struct function_extent *core)
{
    if (loop.size > MOST_LOOP_BYTES)
        return false;
    g_autoptr(GArray) callees = function_index_list_callees(functions, loop);
    *core = (struct function_extent){0};
    for (guint i = 0; i < callees->len; i++) {
        if (g_array_index(callees, struct function_extent, i).size > core->size)
            *core = g_array_index(callees, struct function_extent, i);
    }
    return core->size >= LEAST_CORE_BYTES;
}

/* The core is by far the largest function that the loop calls. Of those that rb_iseq_eval calls, only the
 * loop calls one so large. */
static bool find_loop(const struct function_index *functions, const struct symbols *symbols,
                      struct ruby_file *file)
{
    if (symbols->vm_exec) {
        file->loop = function_index_find(functions, symbols->vm_exec);
        return is_core_of(functions, file->loop, &file->core);
    }
    g_autoptr(GArray) callees =
        function_index_list_callees(functions, function_index_find(functions, symbols->iseq_eval));
    unsigned count = 0;
    for (guint i = 0; i < callees->len; i++) {
        struct function_extent callee = g_array_index(callees, struct function_extent, i), core;
        if (is_core_of(functions, callee, &core)) {
            file->loop = callee;
            file->core = core;
            count++;
        }
    }
    return count == 1;
}

static bool is_called_back(const struct function_index *functions, struct function_extent function)
{
    g_autoptr(GArray) callees = function_index_list_callees(functions, function);
    for (guint i = 0; i < callees->len; i++) {
        struct function_extent callee = g_array_index(callees, struct function_extent, i);
        g_autoptr(GArray) further =
            callee.size <= MOST_HELPER_BYTES ? function_index_list_callees(functions, callee) : NULL;
        if (further && function_list_holds(further, function.address))
            return true;
    }
    return false;
}

/* Of the large functions that rb_funcallv calls, vm_call0_body alone has a helper that calls it again, for a
 * method of a superclass. */
static struct function_extent find_method_caller(const struct function_index *functions,
                                                 const struct symbols *symbols)
{
    g_autoptr(GArray) callees =
        function_index_list_callees(functions, function_index_find(functions, symbols->funcallv));
    struct function_extent found = {0};
    for (guint i = 0; i < callees->len && i < MOST_FUNCALL_CALLEES; i++) {
        struct function_extent callee = g_array_index(callees, struct function_extent, i);
        if (callee.size <= MOST_HELPER_BYTES || !is_called_back(functions, callee))
            continue;
        if (found.size)
            return (struct function_extent){0};
        found = callee;
    }
    return found;
}

bool ruby_file_read(struct object_file *object, struct ruby_file *file, GError **error)
{
    *file = (struct ruby_file){0};
    struct symbols symbols = {0};
    object_file_for_each_export(object, note_symbol, &symbols);
    if (!symbols.version || !symbols.patchlevel || !symbols.during_gc)
        return true;
    const struct ruby_version *version = read_version(object, &symbols, file);
    if (!version)
        return fail(error, "it is Ruby %s, and hearth reads the releases from " RUBY_KNOWN_VERSIONS,
                    file->version);
    object_file_for_each_own_symbol(object, note_symbol, &symbols);
    struct ruby_layout *layout = &file->layout;
    *layout = version->layout;
    layout->basic_object = symbols.basic_object;
    layout->symbols = symbols.global_symbols ? symbols.global_symbols
                                             : find_global_symbols(object, version->first_symbols_word);
    find_vm(object, &symbols, layout);
    AUTO(function_index) functions = function_index_create(object);
    file->method_caller = find_method_caller(functions, &symbols);
    if (!layout->vm_pointer || !find_loop(functions, &symbols, file))
        return fail(error, "it is Ruby %s, but not built as hearth knows it", file->version);
    layout->loop_start = MIN(file->loop.address, file->core.address);
    layout->loop_end = MAX(file->loop.address + file->loop.size, file->core.address + file->core.size);
    return true;
}
