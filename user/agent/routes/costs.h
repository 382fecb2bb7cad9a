/* The route /costs, whose JSON docs/serve.md describes. */
#pragma once

#include "agent/routes/query_request.h"

GBytes *costs_write(const struct source *source, const struct query_request *asked, GError **error);
