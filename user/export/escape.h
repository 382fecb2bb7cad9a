/* Keeps names text in markup and in JSON. Both take UTF-8 and append to `out`. */
#pragma once

#include <glib.h>

/* For the content or an attribute of an XML or HTML element. Any bytes will do: see base/text.h. */
void escape_markup(GString *out, const char *text);

/* A JSON string with its quotes, which is also safe inside a <script> element and on a terminal. */
void escape_json(GString *out, const char *text);
