/* Debug files from debuginfod servers, through elfutils' client and its cache. */
#pragma once

/* A descriptor of the debug file with this build ID, or -1. Unless DEBUGINFOD_URLS is set it does nothing,
 * and the client library need not be installed. */
int debuginfod_fetch(const char *build_id);
