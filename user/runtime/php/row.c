/* PHP's row of the table. */
#include "runtime/runtime.h"

#include "base/finding.h"
#include "runtime/php/file.h"
#include "runtime/php/frames.h"
#include "runtime/php/jit.h"

static bool open_file(struct object_file *object, void *layout, GArray *marks, GError **error)
{
    struct php_file file;
    if (!php_file_read(object, &file, marks, error))
        return false;
    if (*file.version)
        memcpy(layout, &file.layout, sizeof(file.layout));
    return true;
}

/* Its generated code needs no perf map, so the row that would ask for one is not reached. */
static bool examine(GString *out, const struct examined_process *process)
{
    bool is_read = false;
    for (guint i = 0; i < process->code->files->len; i++) {
        const struct mapped_code_file *mapped = process->code->files->pdata[i];
        AUTO(object_file) object = mapped_code_open_object(process->pid, mapped, NULL);
        struct php_file file = {0};
        g_autoptr(GError) error = NULL;
        if (object && !php_file_read(object, &file, NULL, &error)) {
            finding_add(out, VERDICT_HINT, "PHP", "%s, so only native functions are named", error->message);
        } else if (*file.version) {
            finding_add(out, VERDICT_OK, "PHP", "%s; its functions are read from its memory, with no flags",
                        file.version);
            is_read = true;
        }
    }
    return is_read;
}

static const struct interpreter_reader interpreter = {
    .name = "PHP",
    .runtime = RUNTIME_PHP,
    .library_prefix = "libphp",
    .open = open_file,
    .name_frame = php_name_frame,
    .describe_jit = php_describe_jit,
};

const struct runtime php_runtime = {.interpreter = &interpreter, .examine = examine};
