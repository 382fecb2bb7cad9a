/* CPython's row of the table. */
#include "runtime/runtime.h"

#include "base/finding.h"
#include "runtime/cpython/file.h"
#include "runtime/cpython/frames.h"
#include "runtime/cpython/locks.h"

static bool open_file(struct object_file *object, void *layout, GArray *marks, GError **error)
{
    struct cpython_file file;
    if (!cpython_file_read(object, &file, error))
        return false;
    if (*file.version) {
        memcpy(layout, &file.layout, sizeof(file.layout));
        cpython_file_list_marks(object, marks);
    }
    return true;
}

/* The process may hold other runtimes too, so the later rows are always asked. */
static bool examine(GString *out, const struct examined_process *process)
{
    for (guint i = 0; i < process->code->files->len; i++) {
        const struct mapped_code_file *mapped = process->code->files->pdata[i];
        AUTO(object_file) object = mapped_code_open_object(process->pid, mapped, NULL);
        struct cpython_file file = {0};
        g_autoptr(GError) error = NULL;
        if (object && !cpython_file_read(object, &file, &error))
            finding_add(out, VERDICT_HINT, "Python",
                        "%s, so only native functions are named; from 3.12 on, -X perf names the others",
                        error->message);
        else if (*file.version)
            finding_add(out, VERDICT_OK, "Python",
                        "%s; its functions are read from its memory, with no flags", file.version);
    }
    return false;
}

static const struct interpreter_reader interpreter = {
    .name = "Python",
    .runtime = RUNTIME_PYTHON,
    .library_prefix = "libpython",
    .open = open_file,
    .name_frame = cpython_name_frame,
    .find_lock = cpython_read_lock,
    .explain_call = cpython_explain_call,
};

const struct runtime cpython_runtime = {
    .interpreter = &interpreter,
    .name_lock = cpython_name_lock,
    .denies_lock = cpython_denies_lock,
    .examine = examine,
};
