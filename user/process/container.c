#include "process/container.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

enum {
    LONGEST_LABEL_BYTES = 1024,
    CONTAINER_ID_DIGITS = 64,
    UUID_LENGTH = 36,
    STATIC_POD_UID_DIGITS = 32,
};

#define HEX_DIGITS "0123456789abcdef"

static void replace(char **field, const char *text, size_t length)
{
    g_free(*field);
    *field = g_strndup(text, MIN(length, LONGEST_LABEL_BYTES));
}

/* ID, docker-ID.scope, crio-ID, libpod-ID.scope or POD.slice:cri-containerd:ID. A container's monitor,
 * conmon, has the ID in its cgroup's name too, but is outside the container. */
static char *find_hexadecimal_id(const char *name)
{
    const char *id = NULL;
    for (const char *at = name; *at && !strstr(name, "conmon"); at += strcspn(at, HEX_DIGITS)) {
        size_t digits = strspn(at, HEX_DIGITS);
        if (digits == CONTAINER_ID_DIGITS && (at == name || strchr("-:", at[-1])))
            id = at;
        at += digits;
    }
    return g_strndup(id, CONTAINER_ID_DIGITS);
}

/* NULL unless `text` has both, and something between them. */
static char *text_between(const char *text, const char *prefix, const char *suffix)
{
    size_t length = strlen(text), around = strlen(prefix) + strlen(suffix);
    bool matches = length > around && g_str_has_prefix(text, prefix) && g_str_has_suffix(text, suffix);
    return matches ? g_strndup(text + strlen(prefix), length - around) : NULL;
}

/* lxc.payload.NAME from LXC 4, and so under LXD and Incus. Before that lxc.payload/NAME, or lxc/NAME, which
 * Proxmox has kept. The monitor is in lxc.monitor. */
static char *find_lxc_name(const char *parent, const char *name)
{
    if (strcmp(parent, "lxc") == 0 || strcmp(parent, "lxc.payload") == 0)
        return g_strdup(name);
    return text_between(name, "lxc.payload.", "");
}

/* systemd-nspawn puts a container in `payload` below its unit, which tells it from a virtual machine's unit
 * and from nspawn's own `supervisor`. The unit is systemd-nspawn@NAME.service, machine-NAME.scope, or with
 * --register=no just NAME.scope. */
static char *find_nspawn_name(const char *slice, const char *unit, const char *name)
{
    if (strcmp(name, "payload") != 0)
        return NULL;
    g_autofree char *escaped = text_between(unit, "systemd-nspawn@", ".service");
    if (!escaped)
        escaped = text_between(unit, "machine-", ".scope");
    /* systemd puts _ before a name that could be taken for a controller's file, such as cpu.scope. */
    if (!escaped && strcmp(slice, "machine.slice") == 0)
        escaped = text_between(unit, unit[0] == '_' ? "_" : "", ".scope");
    if (!escaped)
        return NULL;
    /* Of the characters of a host name, only this one is escaped. */
    GString *plain = g_string_new(escaped);
    g_string_replace(plain, "\\x2d", "-", 0);
    return g_string_free(plain, FALSE);
}

/* The container that begins at this cgroup, or NULL. */
static char *find_container(const char *grandparent, const char *parent, const char *name)
{
    char *container = find_lxc_name(parent, name);
    if (!container)
        container = find_nspawn_name(grandparent, parent, name);
    return container ? container : find_hexadecimal_id(name);
}

/* podUID, or kubepods-burstable-podUID.slice, in which systemd's naming turns each - into _. */
static void find_pod(struct placement *placement, const char *name)
{
    for (const char *at = name; (at = strstr(at, "pod"));) {
        at += strlen("pod");
        size_t length = strspn(at, HEX_DIGITS "-_");
        g_autofree char *uid = g_strdelimit(g_strndup(at, length), "_", '-');
        if (length == UUID_LENGTH ? g_uuid_string_is_valid(uid) : length == STATIC_POD_UID_DIGITS)
            replace(&placement->pod_uid, uid, length);
    }
}

/* Of nested units, containers and pods, the innermost is kept. */
static struct placement placement_of_path(const char *path)
{
    struct placement placement = {0};
    replace(&placement.cgroup, path, strlen(path));
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    const char *grandparent = "", *parent = "";
    for (char **name = names; *name; name++) {
        if (g_str_has_suffix(*name, ".service") || g_str_has_suffix(*name, ".scope"))
            replace(&placement.unit, *name, strlen(*name));
        g_autofree char *container = find_container(grandparent, parent, *name);
        if (container) {
            replace(&placement.container_id, container, strlen(container));
            placement.container_depth++;
        }
        /* What a container is called says nothing of the cgroups in it. */
        grandparent = parent;
        parent = container ? "" : *name;
        if (strstr(path, "kubepods"))
            find_pod(&placement, *name);
    }
    return placement;
}

/* With both versions mounted, only some hierarchies are in use: the one that says most is taken. In a
 * container, a runtime or systemd may use only some of those that the container was given. */
static int rank(const struct placement *placement, const char *hierarchy)
{
    return 8 * placement->container_depth + 4 * !!placement->unit + 2 * (hierarchy[0] == '2') +
           (strcmp(hierarchy, "1systemd") == 0);
}

/* NULL past the last string that has its end. */
static const char *next_string(const char **at, const char *end)
{
    const char *string = *at, *zero = memchr(string, 0, (size_t)(end - string));
    *at = zero ? zero + 1 : end;
    return zero ? string : NULL;
}

struct placement placement_parse(const char *record, size_t size)
{
    struct placement best = placement_of_path("/");
    int best_rank = 0;
    const char *end = record + size;
    for (const char *hierarchy; (hierarchy = next_string(&record, end));) {
        g_autoptr(GString) path = g_string_new(NULL);
        for (const char *name; (name = next_string(&record, end)) && *name;)
            g_string_prepend_c(g_string_prepend(path, name), '/');
        struct placement found = placement_of_path(path->str);
        if (!path->len || rank(&found, hierarchy) < best_rank) {
            placement_clear(&found);
            continue;
        }
        placement_clear(&best);
        best = found;
        best_rank = rank(&best, hierarchy);
    }
    return best;
}

void placement_clear(struct placement *placement)
{
    g_free(placement->cgroup);
    g_free(placement->unit);
    g_free(placement->container_id);
    g_free(placement->pod_uid);
    *placement = (struct placement){0};
}
