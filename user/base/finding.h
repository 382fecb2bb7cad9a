/* The lines of the doctor's report. */
#pragma once

#include <glib.h>

enum verdict {
    VERDICT_OK,
    VERDICT_HINT, /* it works, and could work better */
    VERDICT_NO,
};

/* Appends one line. */
void finding_add(GString *out, enum verdict verdict, const char *subject, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
