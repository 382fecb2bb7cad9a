/* The viewer, for pages other than the one that the html format writes. docs/views.md describes its
 * interface. */
#pragma once

#include <stdio.h>

/* One classic script, which defines the global `hearth`. */
void html_write_script(FILE *out);
void html_write_style(FILE *out);
