/* Recognises Node's program or library, and works out the layout of its V8. */
#pragma once

#include "include/runtime/v8/layout.h"
#include "object/unwind_marks.h"

struct v8_file {
    char version[48]; /* as in "20.11.1 (V8 11.3)"; empty if the file is not Node's */
    struct v8_layout layout;
};

/* False if it is a Node that cannot be read. Otherwise, if it is Node, appends the marks that
 * unwind_table_mark_gap takes. */
bool v8_file_read(struct object_file *object, struct v8_file *file, GArray *marks, GError **error);
