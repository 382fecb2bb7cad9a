/* The routes that read the store. */
#pragma once

#include "agent/http/http.h"

bool stored_has_route(const char *path);
struct http_answer stored_answer(const char *store_directory, const struct http_request *request);
