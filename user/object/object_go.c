#include "object/object_go.h"

#include <string.h>

#include "object/object_parts.h"

const struct go_release *object_go_release(struct object_file *object, char version[GO_VERSION_BYTES],
                                           GError **error)
{
    if (!object_file_is_go(object))
        return NULL;
    const struct go_release *release = go_release_of(object->image, version);
    if (!release)
        error_set(error, HEARTH_ERROR_FAILED,
                  "it is built with %s, and hearth knows 64-bit Go " GO_KNOWN_RELEASES,
                  *version ? version : "a Go that does not state its version");
    return release;
}

bool object_go_program(struct object_file *object, struct go_program *program, GError **error)
{
    *program = (struct go_program){.machine = object->image->machine};
    if (!object_is_intact(object))
        return fail(error, "it has been written over");
    if (!(program->release = object_go_release(object, program->version, error)))
        return false;
    const struct go_table *table = object_go_table(object);
    struct go_function exit;
    if (!table || !go_table_function_named(table, "runtime.goexit", &exit) ||
        !(program->goroutines = go_find_goroutines(object->image, table)) ||
        !(program->wait_reasons = go_read_wait_reasons(object->image)))
        return fail(error, "its runtime is not like that of Go 1.%u", program->release->minor);
    program->exit_pc = exit.start + (program->machine == EM_X86_64 ? 1 : 4);
    program->may_have_labels = go_label_flags(object->image, table) != 0;
    program->wait_reason_count = g_strv_length(program->wait_reasons);
    return true;
}

void go_program_clear(struct go_program *program)
{
    g_clear_pointer(&program->wait_reasons, g_strfreev);
}

bool object_go_frame(struct object_file *object, uint64_t address, struct go_frame *frame)
{
    static const char *const injected[] = {"runtime.asyncPreempt", "runtime.sigpanic", "runtime.debugCallV2",
                                           NULL};
    const struct go_table *table =
        object->go_table || object_is_intact(object) ? object_go_table(object) : NULL;
    struct go_function function;
    if (!table || !go_table_function_at(table, address, &function))
        return false;
    int32_t depth = go_table_value_at(table, &function, function.depth_table, address);
    *frame = (struct go_frame){.depth = (uint32_t)depth,
                               .is_at_entry = address == function.start,
                               .is_outermost = function.flags & GO_TOP_FRAME,
                               .was_injected = g_strv_contains(injected, function.name)};
    return depth >= 0 && elf_image_offset_of(object->image, address, &frame->file_offset);
}

bool object_go_heap(struct object_file *object, struct go_heap_places *places, GError **error)
{
    char version[GO_VERSION_BYTES];
    if (!object_is_intact(object))
        return fail(error, "it has been written over");
    const struct go_release *release = object_go_release(object, version, error);
    if (!release)
        return false;
    const struct go_table *table = object_go_table(object);
    *places = table ? go_find_heap(object->image, table) : (struct go_heap_places){0};
    /* A build for a debugger has no inlined loads, but it has symbols. */
    if (!places->buckets && !object_file_find_symbol(object, "runtime.mbuckets", &places->buckets, NULL))
        places->buckets = 0;
    return (places->buckets && places->rate) ||
           fail(error, "its runtime is not like that of Go 1.%u", release->minor);
}

static bool is_runtimes(const char *name)
{
    return g_str_has_prefix(name, "runtime.") || g_str_has_prefix(name, "internal/runtime/");
}

bool object_go_call(struct object_file *object, uint64_t address, struct go_call *call)
{
    const struct go_table *table =
        object->go_table || object_is_intact(object) ? object_go_table(object) : NULL;
    struct go_function function;
    if (!table || !go_table_function_at(table, address, &function))
        return false;
    *call = (struct go_call){.is_runtimes = is_runtimes(function.name),
                             .is_outermost = function.flags & GO_TOP_FRAME};
    return elf_image_offset_of(object->image, address, &call->file_offset);
}
