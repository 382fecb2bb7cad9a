/* The routes that read the store. */
#pragma once

#include "agent/http/http.h"

bool store_routes_has(const char *path);
struct http_answer store_routes_answer(const char *store_directory, const struct http_request *request);
