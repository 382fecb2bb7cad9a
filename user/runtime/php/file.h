/* Recognises PHP in a program or a library, by what that exports, and finds its layout. */
#pragma once

#include "include/runtime/php/layout.h"
#include "object/unwind_marks.h"

struct php_file {
    char version[32]; /* such as "8.2.7"; empty if the file holds no PHP */
    struct php_layout layout;
};

/* Appends a struct function_mark for the loop, and for each function that only passes a call on to it, to
 * `marks` unless that is NULL. False if the file holds a PHP that cannot be read. */
bool php_file_read(struct object_file *object, struct php_file *file, GArray *marks, GError **error);
