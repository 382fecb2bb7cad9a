#include "object/symbols/folder_index.h"

#include <errno.h>
#include <fts.h>
#include <string.h>

#include "base/clock.h"
#include "base/guarded_io.h"
#include "base/notice.h"
#include "object/elf/image.h"

#define SHORTEST_LIFE_NS (10 * NS_PER_S)
/* An index lasts at least this many times as long as it took to make. */
#define LIFE_PER_COST 20

struct folder_index {
    char **folders;
    GHashTable *paths; /* build ID -> GPtrArray */
    int64_t expiry_ns;
    struct notice_set *notices;
};

struct folder_index *folder_index_create(char *const *folders, GError **error)
{
    for (char *const *folder = folders; folder && *folder; folder++) {
        if (access(*folder, R_OK) != 0) {
            error_set_errno(error, "cannot read the symbols in %s", *folder);
            return NULL;
        }
    }
    struct folder_index *index = g_new(struct folder_index, 1);
    *index = (struct folder_index){
        .folders = g_strdupv((char **)folders),
        .paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref),
        .notices = notice_set_create("more files of symbols cannot be read"),
    };
    return index;
}

void folder_index_destroy(struct folder_index *index)
{
    if (!index)
        return;
    g_strfreev(index->folders);
    g_hash_table_unref(index->paths);
    notice_set_destroy(index->notices);
    g_free(index);
}

static void tell_of_unread(struct folder_index *index, const char *path, int cause)
{
    notice_once(index->notices, "", g_strdup_printf("cannot read %s: %s", path, guarded_strerror(cause)));
}

static void add_file(struct folder_index *index, const char *path)
{
    /* This opens only regular files, also through a link. A link to anything else, or to nothing, is usual.
     */
    int fd = guarded_open_file(-1, path, 0);
    if (fd < 0 && errno != EINVAL && errno != ENOENT && errno != ELOOP)
        tell_of_unread(index, path, errno);
    AUTO(elf_image) image = fd < 0 ? NULL : elf_image_open(fd, NULL);
    if (!image || !*image->build_id)
        return;
    GPtrArray *paths = g_hash_table_lookup(index->paths, image->build_id);
    if (!paths) {
        paths = g_ptr_array_new_with_free_func(g_free);
        g_hash_table_insert(index->paths, g_strdup(image->build_id), paths);
    }
    g_ptr_array_add(paths, g_strdup(path));
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Links to folders are not followed, since one in an unpacked image would lead all over this machine. */
static void add_folder(struct folder_index *index, char *folder)
{
    FTS *walk = fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_names);
    if (!walk) {
        tell_of_unread(index, folder, errno);
        return;
    }
    for (const FTSENT *entry; (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS)
            tell_of_unread(index, entry->fts_path, entry->fts_errno);
        else if (entry->fts_info == FTS_SL || (entry->fts_info == FTS_F && entry->fts_statp->st_size > 0))
            add_file(index, entry->fts_path);
    }
    fts_close(walk);
}

const GPtrArray *folder_index_find(struct folder_index *index, const char *build_id)
{
    int64_t start_ns = clock_monotonic_ns();
    if (start_ns >= index->expiry_ns) {
        g_hash_table_remove_all(index->paths);
        for (char **folder = index->folders; folder && *folder; folder++)
            add_folder(index, *folder);
        int64_t end_ns = clock_monotonic_ns();
        index->expiry_ns = end_ns + MAX(SHORTEST_LIFE_NS, (end_ns - start_ns) * LIFE_PER_COST);
    }
    return g_hash_table_lookup(index->paths, build_id);
}
