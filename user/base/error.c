#include "base/error.h"

#include <errno.h>

void error_set(GError **error, enum hearth_error code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_set_error_literal(error, HEARTH_ERROR, (int)code, message);
}

void error_set_errno(GError **error, const char *format, ...)
{
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_set_error(error, HEARTH_ERROR, HEARTH_ERROR_FAILED, "%s: %s", message, g_strerror(cause));
    errno = cause;
}
