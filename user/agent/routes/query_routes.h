/* The routes that read a source. */
#pragma once

#include "agent/http/http.h"
#include "agent/source/source.h"

bool query_routes_has(const char *path);
struct http_answer query_routes_answer(const struct source *source, const struct http_request *request);
