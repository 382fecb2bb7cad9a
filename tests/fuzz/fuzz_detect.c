/* Decompression, text encodings, and the telling of formats. */
#include "fuzz.h"
#include "import/format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(source) source = source_over("input", data, size);
    g_autoptr(GError) error = NULL;
    const struct import_format *format = format_detect(source, &error);
    g_assert(!format != !error);
    for (struct substring line; source_line(source, &line);)
        g_assert(!substring_first(line, '\n'));
    return 0;
}
