/* Java's internal names as frames show them. The text is untrusted. Results are for g_free. */
#pragma once

#include <glib.h>

/* "java/util/UUID" and "toString" give "java.util.UUID.toString". What a JVM adds to the name of a class that
 * it generates differs from run to run and is left out: "Shop$$Lambda$14+0x00007f3c" gives "Shop$$Lambda". */
char *java_method_name(const char *class_name, const char *method_name);

/* The descriptor "(I[Ljava/lang/String;)V" gives "(int, java.lang.String[])". */
char *java_parameters(const char *descriptor);

/* java/util/Map$Entry gives java.util.Map$Entry, and [[I gives int[][]. The slash before a hidden class's
 * address stays, as in a stack trace. The name need not end in a NUL. */
void java_append_class(GString *out, const char *name, size_t length);
