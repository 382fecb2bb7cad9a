/* Explains what can be recorded here, and what to change. It changes nothing, and signals no process. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Appends the findings on the kernel, the privileges and each event. Fails if nothing can be recorded. */
bool doctor_examine_machine(GString *out, GError **error);

/* Appends how the process will be unwound and named. */
bool doctor_examine_process(GString *out, pid_t pid, GError **error);

enum verdict {
    VERDICT_OK,
    VERDICT_HINT, /* it works, and could work better */
    VERDICT_NO,
};

/* Appends one line of findings. */
void doctor_say(GString *out, enum verdict verdict, const char *subject, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
