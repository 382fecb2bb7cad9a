#include "process/mapped_code.h"

#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "process/maps.h"
#include "process/procfs.h"

#define DELETED " (deleted)"

static void destroy_file(void *data)
{
    struct mapped_code_file *file = data;
    g_free(file->path);
    g_free(file->identity);
    g_free(file);
}

static void add_line(struct mapped_code *code, GHashTable *seen, const struct mapping_report *line)
{
    const char *path = line->file.path;
    struct mapped_code_file file = {.start = line->start, .end = line->end, .file_offset = line->file_offset};
    if (!*path || g_str_has_prefix(path, "[anon"))
        code->anonymous_bytes += file.end - file.start;
    g_autofree char *identity = g_strdup_printf("%" PRIx64 ":%" PRIu64, line->file.device, line->file.inode);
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
    AUTO(maps) maps = maps_read(pid, error);
    if (!maps)
        return false;
    *code = (struct mapped_code){.files = g_ptr_array_new_with_free_func(destroy_file)};
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < maps->count; i++) {
        if (!maps->lines[i].is_data)
            add_line(code, seen, &maps->lines[i]);
    }
    return true;
}

void mapped_code_clear(struct mapped_code *code)
{
    g_clear_pointer(&code->files, g_ptr_array_unref);
}

int mapped_code_open(pid_t pid, const struct mapped_code_file *file)
{
    AUTO_FD path_fd = procfs_find_mapping(pid, file->start, file->end);
    if (path_fd >= 0)
        return rooted_reopen_file(path_fd);
    AUTO_FD root_fd = file->deleted ? -1 : procfs_open_root(pid, NULL);
    return root_fd < 0 ? -1 : rooted_open_file(root_fd, file->path, 0);
}
