/* The store's tables, and the versions of its format. Readers go on understanding the older ones. */
#pragma once

/* Has the same tables as the next, in pages without checksums. */
#define SCHEMA_UNCHECKED_VERSION 1
#define SCHEMA_VERSION 2
#define SCHEMA_APPLICATION_ID 0x48525448 /* "HRTH" */

/* The SQL that makes the tables in an empty database. */
const char *schema_tables(void);
