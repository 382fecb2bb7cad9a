/* The row of V8, as Node holds it. Its walker needs nothing of a process, so an attachment only claims the
 * generated code, and has the tables of the process's files loaded ahead: a stack that is walked late has no
 * JavaScript frames. */
#include "runtime/runtime.h"

#include "base/finding.h"
#include "runtime/v8/file.h"
#include "runtime/v8/frames.h"

#define LIBRARY_PREFIX "libnode"

static bool open_file(struct object_file *object, void *layout, GArray *marks, GError **error)
{
    struct v8_file file;
    if (!v8_file_read(object, &file, marks, error))
        return false;
    memcpy(layout, &file.layout, sizeof(file.layout));
    return true;
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static unsigned recognise(const char *path)
{
    const char *name = base_name(path);
    return strcmp(name, "node") == 0 || strcmp(name, "nodejs") == 0 ||
           g_str_has_prefix(name, LIBRARY_PREFIX) || g_str_has_suffix(name, ".node");
}

/* Its walker is loaded when a file holds it, and not before. */
static struct runtime_reader *create(const struct runtime_host *host)
{
    return g_memdup2(&(struct runtime_reader){.host = host}, sizeof(struct runtime_reader));
}

static void destroy(struct runtime_reader *reader)
{
    g_free(reader);
}

/* It is likely to be in the program, whose code comes first, or in a library of the usual name. */
static bool holds_v8(const struct runtime_host *host, struct process *process)
{
    size_t count, files = 0;
    const struct mapping *mappings = process_table_mappings(host->processes, process, &count);
    for (size_t i = 0; i < count; i++) {
        bool is_likely = mappings[i].file && (files++ == 0 || recognise(mappings[i].file->reference.path));
        const struct interpreter_layout *layout =
            host->find_interpreter(host, process, &mappings[i], is_likely);
        if (layout && layout->interpreter == INTERPRETER_V8)
            return true;
    }
    return false;
}

static struct attachment *attach(struct runtime_reader *reader, struct process *process,
                                 const struct mapping *mapping G_GNUC_UNUSED)
{
    struct attachment attachment = {reader, process, holds_v8(reader->host, process)};
    return g_memdup2(&attachment, sizeof(attachment));
}

static void detach(struct attachment *attachment)
{
    g_free(attachment);
}

static bool choose_layout(struct attachment *attachment G_GNUC_UNUSED, struct code_layout *layout)
{
    *layout = (struct code_layout){.walker = WALKER_V8};
    return true;
}

static struct perf_map_habits perf_map_habits(const struct attachment *attachment G_GNUC_UNUSED)
{
    return (struct perf_map_habits){.advice = "--perf-basic-prof names the functions of WebAssembly"};
}

static bool examine(GString *out, const struct examined_process *process)
{
    for (guint i = 0; i < process->code->files->len; i++) {
        const struct mapped_code_file *mapped = process->code->files->pdata[i];
        AUTO(object_file) object = mapped_code_open_object(process->pid, mapped, NULL);
        g_autoptr(GArray) marks = g_array_new(FALSE, FALSE, sizeof(struct function_mark));
        struct v8_file file = {0};
        g_autoptr(GError) error = NULL;
        if (object && !v8_file_read(object, &file, marks, &error)) {
            finding_add(out, VERDICT_HINT, "Node", "%s, so its functions are not read from its memory",
                        error->message);
            return false;
        }
        if (*file.version) {
            finding_add(out, VERDICT_OK, "Node", "%s; its functions are read from its memory, with no flags",
                        file.version);
            return true;
        }
    }
    return false;
}

static const struct interpreter_reader interpreter = {
    .name = "JavaScript",
    .runtime = RUNTIME_V8,
    .library_prefix = LIBRARY_PREFIX,
    .open = open_file,
    .name_frame = v8_name_frame,
};

const struct runtime v8_runtime = {
    .interpreter = &interpreter,
    .recognise = recognise,
    .create = create,
    .destroy = destroy,
    .attach = attach,
    .detach = detach,
    .walker = WALKER_V8,
    .read_layout = choose_layout,
    .choose_layout = choose_layout,
    .perf_map_habits = perf_map_habits,
    .examine = examine,
};
