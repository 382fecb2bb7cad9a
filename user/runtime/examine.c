#include "runtime/examine.h"

#include "base/guarded_io.h"
#include "runtime/perf_map/file.h"
#include "runtime/runtime.h"

static bool has_perf_map(pid_t pid)
{
    struct perf_map_file file;
    struct stat status;
    perf_map_file_init(&file, pid);
    AUTO_GUARDED_FD fd = perf_map_file_open(&file, &status);
    bool found = fd >= 0 && !perf_map_file_is_stale(&file, &status);
    perf_map_file_clear(&file);
    return found;
}

void runtime_examine_process(GString *out, pid_t pid, const struct mapped_code *code)
{
    struct examined_process process = {pid, code, has_perf_map};
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (runtime_table[row]->examine && runtime_table[row]->examine(out, &process))
            return;
    }
}

const char *runtime_describe_file(const struct object_file *object)
{
    const char *description = NULL;
    for (enum runtime_row row = 0; !description && row < RUNTIME_ROWS; row++) {
        if (runtime_table[row]->describe_file)
            description = runtime_table[row]->describe_file(object);
    }
    return description;
}
