/* Recognises CPython in a program or a library, by what that exports, and finds its layout. */
#pragma once

#include "include/runtime/cpython/layout.h"
#include "object/unwind_marks.h"

struct cpython_file {
    char version[32]; /* such as "3.9" or "3.14.1, free-threaded"; empty if the file holds no CPython */
    struct cpython_layout layout;
};

/* False if it holds one that cannot be read. */
bool cpython_file_read(struct object_file *object, struct cpython_file *file, GError **error);

/* Appends a struct function_mark for the loop, and for each function that only passes a call on to it. */
void cpython_file_list_marks(struct object_file *object, GArray *marks);
