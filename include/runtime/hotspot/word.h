/* The kinds of stack word for HotSpot's code. jvm_layout.h gives their contents. */
#pragma once

#include "include/stack_word.h"

enum jvm_word_kind {
    WORD_JAVA_COMPILED = WORD_JAVA_FIRST,
    WORD_JAVA_INTERPRETED,
    WORD_JAVA_BYTECODE, /* always follows WORD_JAVA_INTERPRETED */
    WORD_JAVA_STUB,     /* an address in the code cache, or 0 for any code of the JVM's */
};
