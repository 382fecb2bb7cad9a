#include "format_fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz_format(&bundle_format, data, size);
}
