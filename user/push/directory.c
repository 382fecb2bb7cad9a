/* Writes folded files for each event and window, and removes the oldest of them. Folded text has no place to
 * say that an event is sampled, so an empty file beside it does. */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/atomic_file.h"
#include "base/clock.h"
#include "base/notice.h"
#include "export/export.h"
#include "push/parts.h"
#include "push/push.h"
#include "push/sink.h"

#define EVENT_NAME_MAX_BYTES 120
/* Exports, and what a kill in mid-write left of one. No other file in the directory is ever touched. */
#define OWN_NAME_PATTERN                                                                                     \
    "^([0-9]{8}T[0-9]{6}Z-[0-9]{6,}\\.[\\w-]+(\\.[\\w.%,=-]+(=[\\w.%-]*|~[0-9a-f]{16}))?\\.(folded|sampled)" \
    "|"                                                                                                      \
    "\\.hearth-\\w{6})$"
/* What a name holds besides its event and labels, with the longest number. */
#define NAME_FRAME_BYTES (sizeof("20260131T030000Z-9223372036854775807...sampled") - 1)
#define NAME_HASH_BYTES (sizeof("~0123456789abcdef") - 1)
/* Split files are many and small. Each counts as at least this, so that the limit on size bounds their
 * number. */
#define DISK_BLOCK_BYTES 4096

struct exported {
    char *path;
    int64_t bytes;
    int64_t written_unix_ns;
};

struct directory_sink {
    struct sink sink;
    struct file_layout layout;
    int64_t retention_ns;
    int64_t max_bytes;
    GQueue files; /* of struct exported, oldest first */
    int64_t total_bytes;
};

static void exported_free(void *data)
{
    struct exported *file = data;
    g_free(file->path);
    g_free(file);
}

static void remember(struct directory_sink *sink, const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    struct exported *file = g_new(struct exported, 1);
    bool is_split = strpbrk(strrchr(path, '/'), "=~") != NULL;
    *file = (struct exported){g_strdup(path), MAX(status.st_size, is_split ? DISK_BLOCK_BYTES : 0),
                              status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec};
    g_queue_push_tail(&sink->files, file);
    sink->total_bytes += file->bytes;
}

static int compare_ages(const void *left, const void *right, G_GNUC_UNUSED void *data)
{
    const struct exported *a = left, *b = right;
    if (a->written_unix_ns != b->written_unix_ns)
        return a->written_unix_ns < b->written_unix_ns ? -1 : 1;
    return strcmp(a->path, b->path);
}

static bool remember_earlier_runs(struct directory_sink *sink, GError **error)
{
    g_autoptr(GDir) directory = g_dir_open(sink->sink.address, 0, NULL);
    if (!directory)
        return fail_errno(error, "cannot read %s", sink->sink.address);
    g_autoptr(GRegex) own_name = g_regex_new(OWN_NAME_PATTERN, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    for (const char *name; (name = g_dir_read_name(directory));) {
        g_autofree char *path = g_build_filename(sink->sink.address, name, NULL);
        if (g_regex_match(own_name, name, 0, NULL))
            remember(sink, path);
    }
    g_queue_sort(&sink->files, compare_ages, NULL);
    return true;
}

/* The newest `spared` files stay whatever their size. */
static void rotate(struct directory_sink *sink, size_t spared)
{
    int64_t oldest_unix_ns = clock_unix_ns() - sink->retention_ns;
    while (sink->files.length > spared) {
        struct exported *file = g_queue_peek_head(&sink->files);
        if (sink->total_bytes <= sink->max_bytes && file->written_unix_ns >= oldest_unix_ns)
            break;
        if (unlink(file->path) != 0 && errno != ENOENT)
            notice("cannot remove %s: %s", file->path, g_strerror(errno));
        sink->total_bytes -= file->bytes;
        exported_free(g_queue_pop_head(&sink->files));
    }
}

/* Labels that do not fit end in a hash of them all. */
static void append_labels(GString *path, const char *labels, size_t room_bytes)
{
    if (strlen(labels) > room_bytes)
        g_string_append_printf(path, ".%.*s~%016" PRIx64, (int)(room_bytes - NAME_HASH_BYTES), labels,
                               (uint64_t)XXH3_64bits(labels, strlen(labels)));
    else if (*labels)
        g_string_append_printf(path, ".%s", labels);
}

/* Without an extension. */
static char *path_of(const struct directory_sink *sink, const struct profile *profile, int64_t number,
                     const char *event, const char *labels)
{
    time_t start_s = profile_time_range(profile).start_unix_ns / NS_PER_S;
    struct tm fields;
    char start[32];
    strftime(start, sizeof(start), "%Y%m%dT%H%M%SZ", gmtime_r(&start_s, &fields));
    g_autofree char *name =
        g_strcanon(g_strndup(event, EVENT_NAME_MAX_BYTES), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-", '_');
    /* Two probes may differ only in what was replaced or cut. */
    g_autofree char *hash = g_str_equal(name, event) ? NULL : g_strdup_printf("-%08x", g_str_hash(event));
    g_autofree char *event_part = g_strconcat(name, hash, NULL);
    GString *path = g_string_new(NULL);
    g_string_printf(path, "%s/%s-%06" PRId64 ".%s", sink->sink.address, start, number, event_part);
    append_labels(path, labels, NAME_MAX - NAME_FRAME_BYTES - strlen(event_part));
    return g_string_free(path, FALSE);
}

/* Of a profile with one event, or empty with none. */
static bool write_file(const struct profile *profile, const char *path, GError **error)
{
    const struct export_format *folded = export_format_find("folded", error);
    AUTO(atomic_file) file = folded ? atomic_file_create(path, 0640, error) : NULL;
    static const struct export_options defaults;
    struct export_request request = {
        .profile = profile, .event = profile ? profile_event(profile, 0)->name : NULL, .options = &defaults};
    return file && (!profile || export_write(folded, &request, atomic_file_stream(file), error)) &&
           atomic_file_commit(file, error);
}

static bool add_file(struct directory_sink *sink, const struct profile *profile, const char *stem,
                     GError **error)
{
    g_autofree char *path = g_strconcat(stem, profile ? ".folded" : ".sampled", NULL);
    /* It is there already if the agent was killed before its cursor moved. */
    bool is_new = !g_file_test(path, G_FILE_TEST_EXISTS);
    if (!write_file(profile, path, error))
        return false;
    if (is_new)
        remember(sink, path);
    return true;
}

static bool make_directory(const char *path, GError **error)
{
    return (g_mkdir_with_parents(path, 0755) == 0 && access(path, W_OK) == 0) ||
           fail_errno(error, "cannot export to %s", path);
}

static bool send_profile(struct sink *base, const struct profile *profile, int64_t number,
                         struct attempt *attempt, GError **error)
{
    struct directory_sink *sink = (struct directory_sink *)base;
    attempt->verdict = VERDICT_RETRY;
    if (!make_directory(base->address, error))
        return false;
    /* Also before writing, since on a full disk that is what makes room. */
    rotate(sink, attempt->requests_answered);
    size_t files = 0;
    for (event_id id = 0; id < profile_event_count(profile); id++) {
        const struct event *event = profile_event(profile, id);
        if (is_side_event(event->name) || !profile_total(profile, id, event->default_measure))
            continue;
        AUTO(file_split) split = file_split_create(&sink->layout, profile, id);
        for (guint file = 0; file < split->names->len; file++) {
            files += event->weighted ? 2 : 1;
            if (files <= attempt->requests_answered)
                continue;
            g_autofree char *stem = path_of(sink, profile, number, event->name, split->names->pdata[file]);
            AUTO(profile) part = file_split_profile(split, file);
            if ((event->weighted && !add_file(sink, NULL, stem, error)) || !add_file(sink, part, stem, error))
                return false;
            attempt->requests_answered = files;
        }
    }
    rotate(sink, files);
    return true;
}

static void release(struct sink *base)
{
    g_queue_clear_full(&((struct directory_sink *)base)->files, exported_free);
}

struct sink *directory_sink_create(const struct delivery_settings *settings, GError **error)
{
    struct directory_sink *directory = g_new(struct directory_sink, 1);
    *directory = (struct directory_sink){
        .sink = {.kind = "directory",
                 .address = g_canonicalize_filename(settings->export_directory, NULL),
                 .send = send_profile,
                 .release = release},
        .layout = settings->export_layout,
        .retention_ns = settings->export_retention_ns ? settings->export_retention_ns : INT64_MAX,
        .max_bytes = settings->export_max_bytes ? settings->export_max_bytes : INT64_MAX,
    };
    AUTO(sink) sink = &directory->sink;
    return make_directory(sink->address, error) && remember_earlier_runs(directory, error)
               ? g_steal_pointer(&sink)
               : NULL;
}
