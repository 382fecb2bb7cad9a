/* HotSpot's thread dumps and IBM's javacores, any number of them, alone or within a log. Each thread that has
 * a Java stack is one sample of EVENT_THREADS, labelled with its name, native ID and state. */
#pragma once

#include "import/source/source.h"
#include "profile/model/profile.h"

#define EVENT_THREADS "threads"

/* `names` may be NULL; otherwise it is given each thread's decimal ID and name, as new strings. */
bool thread_dump_read(struct source *source, struct profile *profile, GHashTable *names, GError **error);
