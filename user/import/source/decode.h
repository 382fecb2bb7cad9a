/* Filters that undo how a file was saved. Each looks at the bytes ahead, and does nothing where it does not
 * apply. */
#pragma once

#include "import/source/source.h"

/* Expands gzip, of one member or several, and gzip within gzip. */
void decode_gzip(struct source *source);

/* Turns UTF-16 of either byte order into UTF-8, and lines that end in CR alone into lines that end in LF. */
void decode_text(struct source *source);
