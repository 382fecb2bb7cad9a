/* Ruby's row of the table. */
#include "runtime/runtime.h"

#include "base/finding.h"
#include "object/unwind_marks.h"
#include "runtime/ruby/file.h"
#include "runtime/ruby/frames.h"
#include "runtime/ruby/locks.h"
#include "runtime/ruby/yjit.h"

static bool open_file(struct object_file *object, void *layout, GArray *marks, GError **error)
{
    struct ruby_file file;
    if (!ruby_file_read(object, &file, error))
        return false;
    if (*file.version) {
        memcpy(layout, &file.layout, sizeof(file.layout));
        const struct function_mark found[] = {
            {file.loop.address, file.loop.size, UNWIND_INTERPRETER_LOOP},
            {file.core.address, file.core.size, UNWIND_WITHIN_LOOP},
            {file.method_caller.address, file.method_caller.size, UNWIND_CALLS_BUILTINS}};
        g_array_append_vals(marks, found, G_N_ELEMENTS(found));
    }
    return true;
}

/* The process may hold other runtimes too, so the later rows are always asked. */
static bool examine(GString *out, const struct examined_process *process)
{
    for (guint i = 0; i < process->code->files->len; i++) {
        const struct mapped_code_file *mapped = process->code->files->pdata[i];
        AUTO(object_file) object = mapped_code_open_object(process->pid, mapped, NULL);
        struct ruby_file file = {0};
        g_autoptr(GError) error = NULL;
        if (object && !ruby_file_read(object, &file, &error))
            finding_add(out, VERDICT_HINT, "Ruby", "%s, so only native functions are named", error->message);
        else if (*file.version)
            finding_add(out, VERDICT_OK, "Ruby", "%s; its methods are read from its memory, with no flags",
                        file.version);
    }
    return false;
}

static const struct interpreter_reader interpreter = {
    .name = "Ruby",
    .runtime = RUNTIME_RUBY,
    .library_prefix = "libruby",
    .open = open_file,
    .name_frame = ruby_name_frame,
    .describe_jit = ruby_describe_jit,
    .find_lock = ruby_read_lock,
    .explain_call = ruby_explain_call,
    .is_dispatcher = ruby_is_dispatcher,
};

const struct runtime ruby_runtime = {
    .interpreter = &interpreter, .name_lock = ruby_name_lock, .examine = examine};
