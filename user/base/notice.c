#include "base/notice.h"

#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

void notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *printable = text_printable(message);
    /* On a terminal, a progress line may be in the way. */
    fprintf(stderr, "%shearth: %s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "", printable);
}
