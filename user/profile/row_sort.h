/* Puts a view's rows in order. */
#pragma once

#include "profile/view.h"

/* Sorts by the frames' names, and sets each row's `shared`. Of rows with the same names the heaviest is
 * first. */
void rows_sort(struct view_row *rows, size_t count);
