/* Compresses bytes in memory, in the gzip format. */
#pragma once

#include <glib.h>

/* Favours speed over size. The same bytes always give the same result. */
GBytes *gzip_compress(const void *bytes, size_t size);
