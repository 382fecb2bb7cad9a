#include "base/invoker.h"

#include <glib.h>
#include <unistd.h>

static bool id_from_environment(const char *variable, guint64 *id)
{
    const char *text = g_getenv(variable);
    return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, id, NULL);
}

bool invoker_under_sudo(uid_t *uid, gid_t *gid)
{
    guint64 user, group;
    if (geteuid() != 0 || !id_from_environment("SUDO_UID", &user) || !id_from_environment("SUDO_GID", &group))
        return false;
    *uid = (uid_t)user;
    *gid = (gid_t)group;
    return user != 0;
}
