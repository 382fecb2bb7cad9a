/* Names come from other people's programs and files. These keep them text. */
#pragma once

#include <glib.h>

/* Appends valid UTF-8 that cannot steer a terminal or end a line: control characters, bidirectional
 * overrides and bytes that are not UTF-8 appear as \xNN or \uNNNN. A negative length means "up to the NUL".
 */
void text_append_printable(GString *out, const char *text, gssize length);
char *text_printable(const char *text);
