/* Users and their groups, as the host knows them. Without a getent, they are those of /etc/passwd and
 * /etc/group. */
#include <glib.h>
#include <grp.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "packaging/portable/getent.h"
#include "packaging/portable/wrap.h"

/* Like getpwnam's, the result lasts until the next call. */
static struct passwd *ask_for_user(const char *key)
{
    g_autofree char *line = getent_ask("passwd", key);
    FILE *stream = line ? fmemopen(line, strlen(line), "r") : NULL;
    if (!stream)
        return NULL;
    struct passwd *account = fgetpwent(stream);
    fclose(stream);
    return account;
}

WRAP(getpwnam);
struct passwd *wrap_getpwnam(const char *name)
{
    /* getent would take a number for a user's ID. */
    bool is_number = name[strspn(name, "0123456789+ ")] == '\0';
    struct passwd *account = is_number ? NULL : ask_for_user(name);
    return account ? account : real_getpwnam(name);
}

WRAP(getpwuid);
struct passwd *wrap_getpwuid(uid_t uid)
{
    g_autofree char *key = g_strdup_printf("%u", uid);
    struct passwd *account = ask_for_user(key);
    return account ? account : real_getpwuid(uid);
}

WRAP(getgrouplist);
int wrap_getgrouplist(const char *user, gid_t primary, gid_t *groups, int *count)
{
    /* The user's name, and then the numbers of the groups. */
    g_autofree char *line = getent_ask("initgroups", user);
    if (!line || !g_str_has_prefix(line, user))
        return real_getgrouplist(user, primary, groups, count);
    g_auto(GStrv) words = g_strsplit_set(line + strlen(user), " \n", -1);
    int room = *count;
    *count = 1;
    if (room > 0)
        groups[0] = primary;
    for (char **word = words; *word; word++) {
        guint64 gid;
        if (!g_ascii_string_to_unsigned(*word, 10, 0, G_MAXUINT32 - 1, &gid, NULL) || gid == primary)
            continue;
        if (*count < room)
            groups[*count] = (gid_t)gid;
        ++*count;
    }
    return *count <= room ? *count : -1;
}
