/* Recognises Ruby in a program or a library, by what that exports, and finds its layout and its loop. From
 * 3.3 on, most of what is needed has no symbol in a stripped file. */
#pragma once

#include "include/runtime/ruby/layout.h"
#include "object/functions.h"

struct ruby_file {
    char version[32]; /* such as "3.4.1"; empty if the file holds no Ruby */
    struct ruby_layout layout;
    /* rb_vm_exec, which is called once for each run of frames, and vm_exec_core, which interprets them. */
    struct function_extent loop, core;
    struct function_extent method_caller; /* vm_call0_body, by which C calls a method; empty if not found */
};

/* False if it holds one that cannot be read. */
bool ruby_file_read(struct object_file *object, struct ruby_file *file, GError **error);
