#include "fuzz.h"
#include "import/collapse/collapse.h"
#include "import/perf/data.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (perf_data_matches((struct substring){(const char *)data, size}))
        return -1;
    struct collapse_options options = {
        .kernel = size & 1, .jit = size & 1, .tid = size & 2, .addresses = size & 4};
    AUTO(collapse) collapse = collapse_create(&options);
    AUTO(source) source = source_over("input", data, size);
    if (collapse_read(collapse, source, NULL))
        collapse_write(collapse, stdout);
    return 0;
}
