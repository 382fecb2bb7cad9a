/* The files of the web page, which are built into the program. */
#pragma once

#include "agent/http/http.h"

/* False if the path is not one of them. */
bool page_answer(const char *path, struct http_answer *answer);
