/* Files from debuginfod servers, through elfutils' client and its cache. Safe from any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether DEBUGINFOD_URLS names a server. Until it does, the client library need not be installed. */
bool debuginfod_is_set(void);

struct debuginfod_request {
    const char *build_id; /* in hexadecimal */
    bool is_for_program;  /* the file with the code, and not its debug file */
    int64_t limit_ns;     /* with 0, only the cache is looked at */
    const char *subject;  /* if not NULL, a notice names it when the wait gets long */
};

/* A descriptor of what a server sent, which nobody has checked; or -1. `path`, which may be NULL, gets its
 * place in the cache, for g_free. When the servers fail, a notice names them, and for a while all requests of
 * this process are served from the cache alone. */
int debuginfod_fetch(const struct debuginfod_request *request, char **path);
