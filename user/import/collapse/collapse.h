/* Folds perf script's text into the very bytes that stackcollapse-perf.pl prints, so that it can take that
 * script's place in a pipeline. That includes its simplifications, which is why it is apart from the reader
 * that `hearth report` uses. */
#pragma once

#include <stdio.h>

#include "import/source/source.h"

struct collapse_options {
    bool kernel, jit;  /* mark such frames */
    bool pid, tid;     /* add to the command */
    bool addresses;    /* of unknown symbols */
    const char *event; /* NULL for the first that comes */
};

struct collapse;

struct collapse *collapse_create(const struct collapse_options *options);
void collapse_destroy(struct collapse *collapse);
DEFINE_AUTO(collapse, collapse_destroy)

/* Adds perf script text, in any form in which hearth reads it, or a perf.data. Fails if it has no stacks. */
bool collapse_read(struct collapse *collapse, struct source *source, GError **error);

/* Write errors are left on the stream. */
void collapse_write(struct collapse *collapse, FILE *out);
