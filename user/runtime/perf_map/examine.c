#include "runtime/perf_map/examine.h"

#include <string.h>

#include "base/finding.h"
#include "base/wildcards.h"

/* Runtimes whose own functions are named only through a perf map. */
static const struct {
    const char *file_glob, *name, *advice;
} runtimes[] = {
    {"node", "Node.js", "start it with --perf-basic-prof --interpreted-frames-native-stack"},
    {"libnode.so*", "Node.js", "start it with --perf-basic-prof --interpreted-frames-native-stack"},
    {"libcoreclr.so", ".NET", "start it with DOTNET_PerfMapEnabled=1"},
    {"beam.smp", "Erlang", "start it with +JPperf true"},
};

bool perf_map_examine(GString *out, const struct examined_process *process)
{
    const struct mapped_code *code = process->code;
    const char *name = code->anonymous_bytes ? "generated code" : NULL,
               *advice = "have its runtime write /tmp/perf-PID.map";
    for (guint i = 0; i < code->files->len; i++) {
        const char *base = strrchr(((struct mapped_code_file *)code->files->pdata[i])->path, '/') + 1;
        for (size_t j = 0; j < G_N_ELEMENTS(runtimes); j++) {
            if (wildcards_match(runtimes[j].file_glob, base)) {
                name = runtimes[j].name;
                advice = runtimes[j].advice;
            }
        }
    }
    if (process->has_perf_map(process->pid))
        finding_add(out, VERDICT_OK, name ? name : "generated code",
                    "walked by frame pointer, and named from its perf map");
    else if (name)
        finding_add(out, VERDICT_HINT, name, "it has no perf map, so only native functions are named; %s",
                    advice);
    return true;
}
