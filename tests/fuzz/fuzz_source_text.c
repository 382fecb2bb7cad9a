/* A source file. Whatever its bytes, each line is bounded, printable, and the same in any order of reading.
 */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "export/lines/mentions.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(source_text) text = source_text_create((const char *)data, size);
    if (!text)
        return 0;
    g_autofree char *last = source_text_line(text, source_text_line_count(text));
    for (uint32_t number = 1; number <= source_text_line_count(text); number++) {
        g_autofree char *line = source_text_line(text, number), *printable = text_printable(line);
        if (!g_str_equal(line, printable) ||
            strlen(line) > (SOURCE_LINE_CHARACTERS + 1) * strlen("\\u2028") ||
            (number == source_text_line_count(text) && !g_str_equal(line, last)))
            abort();
    }
    mention_of(text, last);
    return 0;
}
