/* The routes that give CPU samples as they are taken, and not from the store: /debug/pprof/profile, and
 * /targets, which lists its addresses for scrapers. */
#pragma once

#include "agent/routes/routes.h"

bool live_routes_has(const char *path);
struct http_answer live_routes_answer(const struct services *services, const struct http_request *request);
