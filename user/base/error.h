/* The one error convention: a function that can fail returns false or NULL and sets a GError whose message
 * is one sentence, without a final full stop, that names the cause and, where there is one, the mend. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define HEARTH_ERROR g_quark_from_static_string("hearth")

/* The values are the program's exit statuses. */
enum hearth_error {
    HEARTH_ERROR_FAILED = 1,
    HEARTH_ERROR_USAGE = 2,
};

void error_set(GError **error, enum hearth_error code, const char *format, ...) G_GNUC_PRINTF(3, 4);
void error_set_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Lets the compiler and the analyzer see that the three macros below are false. */
static inline bool error_is_false(void)
{
    return false;
}

/* Each sets the error and is false: `return fail(error, ...)`. fail_errno appends ": " and errno's text. */
#define fail(error, ...) (error_set(error, HEARTH_ERROR_FAILED, __VA_ARGS__), error_is_false())
#define fail_usage(error, ...) (error_set(error, HEARTH_ERROR_USAGE, __VA_ARGS__), error_is_false())
#define fail_errno(error, ...) (error_set_errno(error, __VA_ARGS__), error_is_false())
