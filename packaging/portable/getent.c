#include "packaging/portable/getent.h"

#include <glib.h>

char *getent_ask(const char *database, const char *key)
{
    /* It would be read as an option, and not every getent knows "--". */
    if (key[0] == '-')
        return NULL;
    /* Not from PATH, since hearth may be root with another user's. */
    const char *argv[] = {"/usr/bin/getent", database, key, NULL};
    /* With these flags GLib uses posix_spawn, which copies none of hearth's memory. */
    GSpawnFlags flags = G_SPAWN_STDERR_TO_DEV_NULL | G_SPAWN_LEAVE_DESCRIPTORS_OPEN | G_SPAWN_CLOEXEC_PIPES;
    g_autofree char *answer = NULL;
    int status;
    if (!g_spawn_sync(NULL, (char **)argv, NULL, flags, NULL, NULL, &answer, NULL, &status, NULL))
        return NULL;
    return status == 0 && *answer ? g_steal_pointer(&answer) : NULL;
}
