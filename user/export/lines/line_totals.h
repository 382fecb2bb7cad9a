/* Self and total for each line of each function. */
#pragma once

#include "profile/views/name_totals.h"

struct line_totals {
    struct name_totals totals; /* its name is the function's */
    char *file;                /* may be empty */
    uint32_t line;             /* 0 if it is not known */
};

/* Takes a view that is not reversed, with the naming `places`. Returns an array of struct line_totals, the
 * largest first.
 *
 * A stack's self goes to the innermost frame outside the kernel, and in `lock` and `wakeup` to the waiter's.
 * If that is code with no line which a Java method or a script has called, it goes to that caller, since most
 * of what such a line does is done by its runtime. */
GArray *line_totals_of(const struct view *view, enum name_totals_order order);
