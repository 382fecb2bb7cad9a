/* An explanation as text and as JSON. */
#pragma once

#include "profile/analysis/explain.h"

/* The findings, numbered, each with its command; or that nothing stands out. Lines end at
 * `columns` if that is not 0. */
void findings_append_text(GString *out, const struct explanation *explanation, size_t columns);

/* A list of objects. It is safe inside a <script> element, as is the next. */
void findings_append_json(GString *out, const struct explanation *explanation);

/* For the pages: {"findings": that list, "all_clear": text or null, "lacking": [...], "caveat": text or
 * null}.
 */
void explanation_append_json(GString *out, const struct explanation *explanation);
