#include "process/mapped_code.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "process/procfs.h"

#define MAX_MAPS_BYTES ((size_t)256 << 20)
#define DELETED " (deleted)"

enum field {
    FIELD_RANGE,
    FIELD_PERMISSIONS,
    FIELD_OFFSET,
    FIELD_DEVICE,
    FIELD_INODE,
    FIELD_PATH,
    FIELDS,
};

static void destroy_file(void *data)
{
    struct mapped_code_file *file = data;
    g_free(file->path);
    g_free(file->identity);
    g_free(file);
}

static void add_line(struct mapped_code *code, GHashTable *seen, const char *line)
{
    const char *permissions = strchr(line, ' ');
    if (!permissions || strnlen(permissions, 4) < 4 || permissions[3] != 'x')
        return;
    g_auto(GStrv) fields = g_strsplit(line, " ", FIELDS);
    if (g_strv_length(fields) < FIELD_PATH)
        return;
    char *dash, *path = fields[FIELD_PATH] ? g_strchug(fields[FIELD_PATH]) : "";
    struct mapped_code_file file = {.start = g_ascii_strtoull(line, &dash, 16)};
    file.end = g_ascii_strtoull(dash + 1, NULL, 16);
    if (!*path || g_str_has_prefix(path, "[anon"))
        code->anonymous_bytes += file.end - file.start;
    g_autofree char *identity = g_strconcat(fields[FIELD_DEVICE], " ", fields[FIELD_INODE], NULL);
    if (*path != '/' || g_hash_table_contains(seen, identity))
        return;
    file.deleted = g_str_has_suffix(path, DELETED);
    file.path = g_strndup(path, strlen(path) - (file.deleted ? strlen(DELETED) : 0));
    file.identity = g_steal_pointer(&identity);
    g_hash_table_add(seen, file.identity);
    g_ptr_array_add(code->files, g_memdup2(&file, sizeof(file)));
}

bool mapped_code_read(pid_t pid, struct mapped_code *code, GError **error)
{
    g_autofree char *maps = procfs_read(pid, "maps", MAX_MAPS_BYTES, NULL, error);
    if (!maps)
        return false;
    *code = (struct mapped_code){.files = g_ptr_array_new_with_free_func(destroy_file)};
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (char *rest = maps; rest;)
        add_line(code, seen, strsep(&rest, "\n"));
    return true;
}

void mapped_code_clear(struct mapped_code *code)
{
    g_clear_pointer(&code->files, g_ptr_array_unref);
}

int mapped_code_open(pid_t pid, const struct mapped_code_file *file)
{
    g_autofree char *link =
        g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, file->start, file->end);
    AUTO_FD path_fd = open(link, O_PATH | O_CLOEXEC);
    if (path_fd >= 0)
        return rooted_reopen_file(path_fd);
    AUTO_FD root_fd = file->deleted ? -1 : procfs_open_root(pid, NULL);
    return root_fd < 0 ? -1 : rooted_open_file(root_fd, file->path, 0);
}
