#include "export/lines/source_search.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/guarded_io.h"
#include "base/notice.h"
#include "base/text.h"

enum {
    MOST_ENTRIES = 1000000,
    DEEPEST_FOLDER = 64,
    LISTING_BYTES = 32 << 10,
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
    unsigned setbacks; /* before it began */
};

bool source_folders_check(char *const *folders, GError **error)
{
    for (; folders && *folders; folders++) {
        guard_start();
        int fd = guarded_open_folder(AT_FDCWD, *folders, 0), cause = fd < 0 ? errno : 0;
        guarded_close(&fd);
        guard_stop();
        if (cause && !guard_is_setback(cause))
            return fail_usage(error, "cannot read the source folder %s: %s", *folders, g_strerror(cause));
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

static void append_start(GString *text, const GPtrArray *parts, unsigned left_out)
{
    for (guint i = 0; i + left_out < parts->len; i++)
        g_string_append(g_string_append_c(text, '/'), parts->pdata[i]);
}

static char *move_between(const GPtrArray *from, const GPtrArray *to, unsigned common)
{
    GString *move = g_string_new(NULL);
    append_start(move, from, common);
    append_start(g_string_append_c(move, '\n'), to, common);
    return g_string_free(move, FALSE);
}

static void clear_match(void *match)
{
    g_free(((struct source_match *)match)->path);
    g_free(((struct source_match *)match)->move);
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
    clear_match(match);
    *match = (struct source_match){search->folder,
                                   g_strdup(search->path->str),
                                   move_between(wanted->parts, search->parts, common),
                                   .covers_place = covers_place,
                                   .covers_path = covers_path,
                                   .is_original = covers_path && common == search->parts->len};
    wanted->common = common;
    wanted->rank = rank;
}

static unsigned char type_of(int folder_fd, const struct dirent64 *entry)
{
    struct stat status;
    if (entry->d_type == DT_UNKNOWN && guarded_lstat_at(folder_fd, entry->d_name, &status) == 0)
        return IFTODT(status.st_mode);
    return entry->d_type;
}

static void list_folder(struct search *search, int fd);

static void visit_entry(struct search *search, int folder_fd, const struct dirent64 *entry)
{
    size_t length = search->path->len;
    char *name = text_printable(entry->d_name);
    g_ptr_array_add(search->parts, name);
    g_string_append(g_string_append(search->path, length ? "/" : ""), entry->d_name);
    unsigned char type = type_of(folder_fd, entry);
    const GPtrArray *namesakes = type == DT_REG ? g_hash_table_lookup(search->by_name, name) : NULL;
    for (guint i = 0; namesakes && i < namesakes->len; i++)
        offer_file(search, namesakes->pdata[i]);
    if (type == DT_DIR && search->parts->len - search->folder_depth < DEEPEST_FOLDER) {
        AUTO_GUARDED_FD fd = guarded_open_folder(folder_fd, entry->d_name, O_NOFOLLOW);
        list_folder(search, fd);
    }
    g_string_truncate(search->path, length);
    g_ptr_array_set_size(search->parts, (int)search->parts->len - 1);
}

/* Each further call that stalled would leave a process behind. */
static bool goes_on(const struct search *search)
{
    return search->entries_left && guard_setbacks() == search->setbacks;
}

static void list_folder(struct search *search, int fd)
{
    g_autofree char *entries = g_malloc(LISTING_BYTES);
    ssize_t size;
    while (fd >= 0 && goes_on(search) && (size = guarded_list_folder(fd, entries, LISTING_BYTES)) > 0) {
        for (ssize_t at = 0; at < size && goes_on(search); search->entries_left--) {
            const struct dirent64 *entry = (const void *)(entries + at);
            at += entry->d_reclen;
            if (entry->d_name[0] != '.')
                visit_entry(search, fd, entry);
        }
    }
}

static void search_folder(GHashTable *by_name, const char *folder, unsigned setbacks)
{
    AUTO_GUARDED_FD fd = guarded_open_folder(AT_FDCWD, folder, 0);
    /* Unlike realpath, this does not ask the file system. */
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd), *absolute = g_file_read_link(link, NULL);
    g_autoptr(GPtrArray) parts = split_path(absolute ? absolute : folder);
    g_autoptr(GString) path = g_string_new(NULL);
    struct search search = {by_name, folder, path, parts, parts->len, MOST_ENTRIES, setbacks};
    list_folder(&search, fd);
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
    unsigned setbacks = guard_setbacks();
    for (; count && *folders && guard_setbacks() == setbacks; folders++)
        search_folder(by_name, *folders, setbacks);
    drop_doubtful(wanted, count);
    return matches;
}

int source_match_open(const struct source_match *match)
{
    /* The folder may have changed since it was listed. */
    AUTO_GUARDED_FD folder_fd = guarded_open_folder(AT_FDCWD, match->folder, 0);
    return folder_fd < 0 ? -1 : guarded_open_file(folder_fd, match->path, O_NOFOLLOW);
}
