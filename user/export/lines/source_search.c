#include "export/lines/source_search.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/notice.h"
#include "base/rooted.h"
#include "base/text.h"

enum {
    MOST_ENTRIES = 1000000,
    DEEPEST_FOLDER = 64,
};

struct wanted {
    GPtrArray *parts; /* of its path */
    struct source_match *match;
    unsigned common; /* how many parts end both it and the best file so far */
    unsigned rank;   /* of that file */
};

struct search {
    GHashTable *by_name; /* a path's last part: a GPtrArray of struct wanted */
    const char *folder;
    GString *path;    /* of the entry, within the folder */
    GPtrArray *parts; /* of its absolute path, printable */
    unsigned folder_depth;
    size_t entries_left;
};

static int open_folder(const char *folder)
{
    return open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

bool source_folders_check(char *const *folders, GError **error)
{
    for (; folders && *folders; folders++) {
        AUTO_FD fd = open_folder(*folders);
        if (fd < 0)
            return fail_usage(error, "cannot read the source folder %s: %s", *folders, g_strerror(errno));
    }
    return true;
}

/* Without "." and "..". Node's modules have URLs, and other tools' files may come from Windows. */
static GPtrArray *split_path(const char *path)
{
    bool is_of_windows = g_ascii_isalpha(path[0]) && g_str_has_prefix(path + 1, ":\\");
    g_autofree char *unescaped =
        g_str_has_prefix(path, "file://") ? g_uri_unescape_string(path + strlen("file://"), NULL) : NULL;
    g_auto(GStrv) pieces = g_strsplit_set(unescaped ? unescaped : path, is_of_windows ? "/\\" : "/", -1);
    GPtrArray *parts = g_ptr_array_new_with_free_func(g_free);
    for (char **piece = pieces; *piece; piece++) {
        if (g_str_equal(*piece, ".."))
            g_ptr_array_set_size(parts, MAX((int)parts->len - 1, 0));
        else if (**piece && !g_str_equal(*piece, "."))
            g_ptr_array_add(parts, text_printable(*piece));
    }
    return parts;
}

static unsigned common_end(const GPtrArray *a, const GPtrArray *b)
{
    unsigned count = 0;
    while (count < MIN(a->len, b->len) &&
           g_str_equal(a->pdata[a->len - 1 - count], b->pdata[b->len - 1 - count]))
        count++;
    return count;
}

static void offer_file(const struct search *search, struct wanted *wanted)
{
    unsigned common = common_end(wanted->parts, search->parts);
    bool covers_place = common >= search->parts->len - search->folder_depth;
    bool covers_path = common == wanted->parts->len;
    unsigned rank = 2 * common + (covers_place && covers_path);
    struct source_match *match = wanted->match;
    if ((!covers_place && !covers_path) || rank < wanted->rank)
        return;
    if (rank == wanted->rank) {
        match->is_ambiguous |= match->folder == search->folder;
        return;
    }
    g_free(match->path);
    *match = (struct source_match){search->folder, g_strdup(search->path->str),
                                   .is_original = covers_path && common == search->parts->len};
    wanted->common = common;
    wanted->rank = rank;
}

static unsigned char type_of(DIR *directory, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type == DT_UNKNOWN &&
        fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return IFTODT(status.st_mode);
    return entry->d_type;
}

/* Takes over the descriptor. */
static void list_folder(struct search *search, int fd)
{
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory) {
        fd_close(&fd);
        return;
    }
    size_t length = search->path->len;
    for (const struct dirent *entry; search->entries_left && (entry = readdir(directory));) {
        search->entries_left--;
        if (entry->d_name[0] == '.')
            continue;
        char *name = text_printable(entry->d_name);
        g_ptr_array_add(search->parts, name);
        g_string_append(g_string_append(search->path, length ? "/" : ""), entry->d_name);
        unsigned char type = type_of(directory, entry);
        const GPtrArray *namesakes = type == DT_REG ? g_hash_table_lookup(search->by_name, name) : NULL;
        for (guint i = 0; namesakes && i < namesakes->len; i++)
            offer_file(search, namesakes->pdata[i]);
        if (type == DT_DIR && search->parts->len - search->folder_depth < DEEPEST_FOLDER)
            list_folder(search, openat(fd, entry->d_name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
        g_string_truncate(search->path, length);
        g_ptr_array_set_size(search->parts, (int)search->parts->len - 1);
    }
    closedir(directory);
}

static void search_folder(GHashTable *by_name, const char *folder)
{
    g_autofree char *absolute = realpath(folder, NULL);
    g_autoptr(GPtrArray) parts = split_path(absolute ? absolute : folder);
    g_autoptr(GString) path = g_string_new(NULL);
    struct search search = {by_name, folder, path, parts, parts->len, MOST_ENTRIES};
    list_folder(&search, open_folder(folder));
    if (!search.entries_left)
        notice("only the first million entries of %s were searched; give --source a smaller folder", folder);
}

static char *key_of(const struct source_match *match)
{
    return g_strconcat(match->folder, "/", match->path, NULL);
}

/* The folder's util.py ends both /srv/shop/util.py and /usr/lib/python3/util.py. If it has more in common
 * with one of them, the other is not that file. */
static void drop_doubtful(struct wanted *wanted, size_t count)
{
    g_autoptr(GHashTable) best = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (struct wanted *one = wanted; one < wanted + count; one++) {
        if (one->match->is_ambiguous)
            one->match->folder = NULL;
        g_autofree char *key = one->match->folder ? key_of(one->match) : NULL;
        const struct wanted *rival = key ? g_hash_table_lookup(best, key) : NULL;
        if (key && (!rival || rival->common < one->common))
            g_hash_table_replace(best, g_steal_pointer(&key), one);
    }
    for (struct wanted *one = wanted; one < wanted + count; one++) {
        g_autofree char *key = one->match->folder ? key_of(one->match) : NULL;
        const struct wanted *rival = key ? g_hash_table_lookup(best, key) : NULL;
        if (rival && rival->common > one->common && one->common < one->parts->len)
            one->match->folder = NULL;
    }
}

static void clear_match(void *match)
{
    g_free(((struct source_match *)match)->path);
}

GArray *source_search(char *const *folders, const char *const *paths, size_t count)
{
    GArray *matches = g_array_new(FALSE, TRUE, sizeof(struct source_match));
    g_array_set_clear_func(matches, clear_match);
    g_array_set_size(matches, count);
    g_autofree struct wanted *wanted = g_new(struct wanted, count + 1);
    g_autoptr(GPtrArray) all_parts = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) by_name =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    for (size_t i = 0; i < count; i++) {
        GPtrArray *parts = split_path(paths[i]);
        g_ptr_array_add(all_parts, parts);
        wanted[i] = (struct wanted){parts, .match = &g_array_index(matches, struct source_match, i)};
        char *name = parts->len ? parts->pdata[parts->len - 1] : "";
        if (!g_hash_table_contains(by_name, name))
            g_hash_table_insert(by_name, name, g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(by_name, name), &wanted[i]);
    }
    for (; count && *folders; folders++)
        search_folder(by_name, *folders);
    drop_doubtful(wanted, count);
    return matches;
}

int source_match_open(const struct source_match *match)
{
    /* The folder may have changed since it was listed. */
    AUTO_FD folder_fd = open_folder(match->folder);
    return folder_fd < 0 ? -1 : rooted_open_file(folder_fd, match->path, O_NOFOLLOW);
}
