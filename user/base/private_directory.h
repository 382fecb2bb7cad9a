/* Makes a directory that is hearth's alone, in a place that another user may control. */
#pragma once

/* Gives the descriptor of the new, empty directory, or -1 with errno set: EPERM if another was put in its
 * place. Only the descriptor stays safe to use, never the name. */
int private_directory_make(int parent_fd, const char *name);
