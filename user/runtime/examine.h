/* What the runtimes tell the doctor. It needs no recording. */
#pragma once

#include "object/object_file.h"
#include "process/mapped_code.h"

/* Appends findings on the process's runtime, if it has one. */
void runtime_examine_process(GString *out, pid_t pid, const struct mapped_code *code);

/* How the file's frames are walked, or NULL if that is no runtime's concern. */
const char *runtime_describe_file(const struct object_file *object);
