/* The JVM's internal spellings, as Java source writes them. The text is untrusted and need not end in a NUL.
 */
#pragma once

#include <glib.h>

/* java/util/Map$Entry gives java.util.Map$Entry, and [[I gives int[][]. The slash before a hidden class's
 * address stays, as in a stack trace. */
void java_append_class(GString *out, const char *name, size_t length);

/* (I[Ljava/lang/String;)V gives (int, java.lang.String[]). */
void java_append_parameters(GString *out, const char *descriptor, size_t length);
