/* Explains what can be recorded here, and what to change. It changes nothing, and signals no process. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/finding.h"

/* Appends the findings on the kernel, and on what it lets hearth do. */
void doctor_examine_machine(GString *out);

/* Records hearth's own process, loads each event, and appends how that went. Fails if nothing can be
 * recorded. */
bool doctor_try_recording(GString *out, GError **error);

/* Appends how the process will be unwound and named. */
bool doctor_examine_process(GString *out, pid_t pid, GError **error);
