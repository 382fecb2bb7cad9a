/* Go's row of the table. Its code lies in files, so user/object/go gives its names and unwind rules, and the
 * native walker leaves its frames. What is read from a process is in goroutines.h and heap.h. */
#include "runtime/runtime.h"

#include "base/finding.h"
#include "base/text.h"
#include "object/object_go.h"

static const char *describe_file(const struct object_file *object)
{
    return object_file_is_go(object) ? "Go: walked by its own tables" : NULL;
}

static void examine_file(GString *out, struct object_file *object)
{
    struct go_program program;
    g_autoptr(GError) error = NULL;
    bool is_readable = object_go_program(object, &program, &error);
    g_autofree char *text = text_printable(is_readable ? program.version : error->message);
    if (is_readable)
        finding_add(out, VERDICT_OK, "Go", "%s; -e tasks shows its goroutines, parked ones too, and %s", text,
                    program.may_have_labels ? "samples have their pprof labels" : "it sets no pprof labels");
    else
        finding_add(out, VERDICT_HINT, "Go", "%s; so its pprof labels and goroutines are not read", text);
    go_program_clear(&program);
}

/* The process may hold other runtimes too, so the later rows are always asked. */
static bool examine(GString *out, const struct examined_process *process)
{
    for (guint i = 0; i < process->code->files->len; i++) {
        const struct mapped_code_file *mapped = process->code->files->pdata[i];
        AUTO(object_file) object = mapped_code_open_object(process->pid, mapped, NULL);
        if (object && object_file_is_go(object))
            examine_file(out, object);
    }
    return false;
}

const struct runtime go_runtime = {.examine = examine, .describe_file = describe_file};
