/* Notices: what the user should know although the work goes on. One line each, on standard error. */
#pragma once

#include <glib.h>

/* Prints "hearth: MESSAGE", made printable. Safe from any thread. */
void notice(const char *format, ...) G_GNUC_PRINTF(1, 2);
