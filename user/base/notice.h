/* Notices: what the user should know although the work goes on. One line each, on standard error. */
#pragma once

#include <glib.h>

/* Prints "hearth: MESSAGE", made printable. Safe from any thread. */
void notice(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Until it is called with NULL, this thread's notices are added to the list, as strings for g_free, and are
 * not printed: they are for whoever sent the request that it answers. */
void notice_divert(GPtrArray *list);

/* Notices that may recur. Each is given once, and only so many are, or a machine that builds and deletes
 * programs all day would fill the agent's log. For one thread at a time. */
struct notice_set;

/* `last_notice`, a literal, is given in place of the first that is left out. */
struct notice_set *notice_set_create(const char *last_notice);
void notice_set_destroy(struct notice_set *set);
/* Takes over `text`. A notice that differs from an earlier one only in its `prefix` is not given. */
void notice_once(struct notice_set *set, const char *prefix, char *text);
