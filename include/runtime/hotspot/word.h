/* The kinds of stack word for HotSpot's code. layout.h gives their contents. */
#pragma once

#include "include/stack_word.h"

enum jvm_word_kind {
    WORD_JAVA_COMPILED = WORD_HOTSPOT_FIRST,
    WORD_JAVA_INTERPRETED,
    WORD_JAVA_BYTECODE, /* always follows WORD_JAVA_INTERPRETED */
    WORD_JAVA_CLASS,    /* no frame: see probes.h */
    WORD_JAVA_STUB,     /* an address in the code cache, or 0 for any code of the JVM's */
};
_Static_assert((int)WORD_JAVA_STUB == WORD_HOTSPOT_LAST, "as many as include/runtime/table.h says");
