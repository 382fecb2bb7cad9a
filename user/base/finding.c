#include "base/finding.h"

#include "base/text.h"

void finding_add(GString *out, enum verdict verdict, const char *subject, const char *format, ...)
{
    static const char *const words[] = {[VERDICT_OK] = "ok", [VERDICT_HINT] = "hint", [VERDICT_NO] = "no"};
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *finding = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *line = g_strdup_printf("  %-5s %-20s  %s", words[verdict], subject, finding);
    text_append_printable(out, line, -1);
    g_string_append_c(out, '\n');
}
