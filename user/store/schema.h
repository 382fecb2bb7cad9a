/* The store's tables, as the steps that lead from each format version to the next. A released step never
 * changes: a new version is one more step, and readers go on understanding the older ones. */
#pragma once

#include <stdint.h>

#define SCHEMA_VERSION 1
#define SCHEMA_APPLICATION_ID 0x48525448 /* "HRTH" */

/* The SQL that turns `version`, which is below SCHEMA_VERSION, into the next. Version 0 is empty. */
const char *schema_migration(int64_t version);
