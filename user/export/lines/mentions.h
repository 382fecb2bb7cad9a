/* Whether a source file mentions a function that a profile places in it. */
#pragma once

#include "export/lines/source_text.h"

enum mention {
    MENTION_NAMELESS, /* a name such as <module> or {closure} is in no source */
    MENTION_NONE,
    MENTION_PARTIAL, /* its own name or its class, but not both */
    MENTION_WHOLE,
    MENTION_KINDS,
};

enum mention mention_of(const struct source_text *text, const char *function);
