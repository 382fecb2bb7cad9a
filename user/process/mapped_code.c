#include "process/mapped_code.h"

#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/guarded_io.h"
#include "object/object_file.h"
#include "process/maps.h"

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
    struct mapped_code_file file = {.start = line->start,
                                    .end = line->end,
                                    .file_offset = line->file_offset,
                                    .device = line->file.device,
                                    .inode = line->file.inode};
    if (!*path || g_str_has_prefix(path, "[anon"))
        code->anonymous_bytes += file.end - file.start;
    g_autofree char *identity = g_strdup_printf("%" PRIx64 ":%" PRIu64, line->file.device, line->file.inode);
    if (*path != '/' || g_hash_table_contains(seen, identity))
        return;
    file.deleted = g_str_has_suffix(path, DELETED_SUFFIX);
    file.path = g_strndup(path, strlen(path) - (file.deleted ? strlen(DELETED_SUFFIX) : 0));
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

/* Only BPF can ask the kernel which device it would name, and on some file systems stat names another. */
static bool has_its_inode_number(int fd, const struct file_reference *reference, void *data G_GNUC_UNUSED)
{
    struct stat status;
    return guarded_fstat(fd, &status) == 0 && status.st_ino == reference->inode;
}

int mapped_code_open(pid_t pid, const struct mapped_code_file *code, GError **error)
{
    struct mapped_files *files = mapped_files_create(has_its_inode_number, NULL, NULL);
    struct mapped_file *file =
        mapped_files_acquire(files, &(struct file_reference){code->device, code->inode, code->path});
    bool is_open = mapped_file_open(&file, &(struct file_user){pid, 0, code->start, code->end});
    int fd = is_open ? guarded_dup(mapped_file_fd(file)) : -1;
    if (fd < 0)
        error_set(error, HEARTH_ERROR_FAILED, "cannot open %s of process %d: %s", code->path, pid,
                  mapped_file_describe_error(is_open ? errno : file->error));
    mapped_file_release(file);
    mapped_files_destroy(files);
    return fd;
}

struct object_file *mapped_code_open_object(pid_t pid, const struct mapped_code_file *code, GError **error)
{
    int fd = mapped_code_open(pid, code, error);
    return fd < 0 ? NULL : object_file_open(fd, code->path, -1, error);
}
