/* Go's row of the table. Its code lies in files, so user/object/go gives its names and unwind rules, and the
 * native walker leaves its frames. Nothing is kept for a process. */
#include "runtime/runtime.h"

static const char *describe_file(const struct object_file *object)
{
    return object_file_is_go(object) ? "Go: walked by its own tables" : NULL;
}

const struct runtime go_runtime = {.describe_file = describe_file};
