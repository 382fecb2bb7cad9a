/* How many descriptors may be kept open on targets' files. */
#pragma once

/* The limit, less what hearth needs for itself. */
unsigned descriptors_to_spare(void);
