/* What differs between PHP's versions. */
#pragma once

#include <stdbool.h>

#include "include/runtime/php/layout.h"

#define PHP_NEWEST_MINOR 5

/* For PHP 8. `current_execute_data` is left as an offset in executor_globals. False for a version that is not
 * known. */
bool php_find_layout(unsigned minor_version, struct php_layout *layout);
