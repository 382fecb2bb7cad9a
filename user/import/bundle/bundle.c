/* Reads tar archives, in one pass and without unpacking: hearth's own bundles, and the classic
 * diag_perf_*.tar.gz of perf script text, perf maps and thread dumps, in any order. */
#include "import/bundle/bundle.h"

#include <archive.h>
#include <archive_entry.h>

#include "base/notice.h"
#include "base/wildcards.h"
#include "import/bundle/maps.h"
#include "import/bundle/scripts.h"
#include "import/format.h"
#include "import/thread_names.h"
#include "profile/model/merge.h"

enum {
    TAR_MAGIC_OFFSET = 257,
    CHUNK_BYTES = 64 << 10,
    MAX_MEMBERS = 1 << 20,
    VERSION_BYTES = 16,
};

struct reading {
    struct source *outer;
    char chunk[CHUNK_BYTES];
    struct archive *tar;
    const struct import_options *options;
    struct profile *samples;
    struct bundle_scripts *scripts;
    struct bundle_maps *maps;
    struct thread_names *threads;
    bool is_own, has_samples, has_perf_data;
};

static bool matches(struct substring head)
{
    /* POSIX's and GNU's marks, with what follows each. */
    return head.length >= TAR_MAGIC_OFFSET + 8 && (memcmp(head.text + TAR_MAGIC_OFFSET,
                                                          "ustar\0"
                                                          "00",
                                                          8) == 0 ||
                                                   memcmp(head.text + TAR_MAGIC_OFFSET, "ustar  ", 8) == 0);
}

static la_ssize_t feed_archive(struct archive *tar, void *context, const void **bytes)
{
    (void)tar;
    struct reading *reading = context;
    *bytes = reading->chunk;
    return (la_ssize_t)source_read(reading->outer, reading->chunk, sizeof(reading->chunk));
}

static bool fail_archive(struct archive *tar, GError **error)
{
    return fail(error, "the archive is cut short or damaged (%s)",
                archive_error_string(tar) ? archive_error_string(tar) : "?");
}

static ssize_t read_member(void *tar, void *buffer, size_t size, GError **error)
{
    la_ssize_t got = archive_read_data(tar, buffer, size);
    return got >= 0 || fail_archive(tar, error) ? got : -1;
}

static bool check_version(struct source *member, GError **error)
{
    struct substring text = source_peek(member, VERSION_BYTES);
    int64_t version;
    if (!substring_take_number(&text, &version))
        return fail(error, "the bundle's version cannot be read");
    return version <= BUNDLE_VERSION ||
           fail(error, "this bundle has format %" G_GINT64_FORMAT ", and needs a newer hearth", version);
}

static bool add_samples(struct reading *reading, struct source *member, GError **error)
{
    AUTO(profile) profile = import_source(member, reading->options, error);
    reading->has_samples = true;
    return profile && profile_merge(reading->samples, profile, error);
}

/* The classic recipe names its files in many ways, so they are told by content. */
static bool read_classic_member(struct reading *reading, struct source *member, const char *base,
                                GError **error)
{
    if (wildcards_match("perf-*.map", base))
        return bundle_maps_add(reading->maps, base, member, error);
    struct substring head = source_peek(member, IMPORT_HEAD_BYTES);
    reading->has_perf_data |= substring_starts(head, "PERFILE2");
    const struct import_format *format = format_detect(member, NULL);
    if (format == &perf_script_format)
        return bundle_scripts_add(reading->scripts, member, reading->options, error);
    g_autoptr(GError) cause = NULL;
    if (format == &thread_dump_format && !thread_names_read(reading->threads, member, &cause))
        notice("no thread names are taken from %s", cause->message);
    return true;
}

static bool read_entry(struct reading *reading, struct archive_entry *entry, GError **error)
{
    const char *path = archive_entry_pathname(entry);
    /* The holes of a sparse member would expand without any limit. */
    if (!path || archive_entry_filetype(entry) != AE_IFREG || archive_entry_sparse_count(entry) > 0)
        return true;
    g_autofree char *base = g_path_get_basename(path);
    AUTO(source) member = source_create(base, read_member, reading->tar, NULL);
    if (strcmp(base, BUNDLE_VERSION_MEMBER) == 0) {
        reading->is_own = true;
        return check_version(member, error);
    }
    /* Without the version first, it is a bundle that someone has unpacked and packed again. */
    if (strcmp(base, BUNDLE_RECORDING_MEMBER) == 0) {
        reading->is_own = true;
        /* An archive within would be read by recursion without end. */
        return format_detect(member, NULL) == &pprof_format
                   ? add_samples(reading, member, error)
                   : fail(error, "its " BUNDLE_RECORDING_MEMBER " is damaged");
    }
    return reading->is_own || read_classic_member(reading, member, base, error);
}

static bool read_entries(struct reading *reading, GError **error)
{
    archive_read_support_format_tar(reading->tar);
    if (archive_read_open(reading->tar, reading, NULL, feed_archive, NULL) != ARCHIVE_OK)
        return fail_archive(reading->tar, error);
    /* The recording is all that a report needs, and a core dump may follow it. */
    for (unsigned count = 0; !(reading->is_own && reading->has_samples); count++) {
        struct archive_entry *entry;
        int status = archive_read_next_header(reading->tar, &entry);
        if (status == ARCHIVE_EOF)
            break;
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return fail_archive(reading->tar, error);
        if (count == MAX_MEMBERS)
            return fail(error, "the archive has more than %d members", MAX_MEMBERS);
        if (!read_entry(reading, entry, error))
            return false;
    }
    if (!reading->has_samples && !bundle_scripts_is_empty(reading->scripts))
        return bundle_scripts_merge(reading->scripts, reading->samples, error);
    if (!reading->has_samples && reading->has_perf_data)
        return fail(error,
                    "the archive holds perf.data, but not its text; on the machine that recorded it, run "
                    "'perf script > perf.txt' and add that");
    return reading->has_samples ||
           fail(error, "the archive holds neither a hearth recording nor perf script text with samples");
}

static bool read_bundle(struct source *source, const struct import_options *options, struct profile *profile,
                        GError **error)
{
    AUTO(profile) samples = profile_create();
    AUTO(bundle_scripts) scripts = bundle_scripts_create();
    AUTO(bundle_maps) maps = bundle_maps_create();
    AUTO(thread_names) threads = thread_names_create();
    g_autofree struct reading *reading = g_new0(struct reading, 1);
    reading->outer = source;
    reading->tar = archive_read_new();
    reading->options = options;
    reading->samples = samples;
    reading->scripts = scripts;
    reading->maps = maps;
    reading->threads = threads;
    bool read = read_entries(reading, error);
    archive_read_free(reading->tar);
    if (!read || reading->is_own)
        return read && profile_merge(profile, samples, error);
    size_t named_samples;
    AUTO(profile) with_methods = bundle_maps_apply(maps, samples);
    AUTO(profile) with_threads = thread_names_apply(threads, with_methods, &named_samples);
    return profile_merge(profile, with_threads, error);
}

const struct import_format bundle_format = {
    .name = "a bundle",
    .may_be_empty = true,
    .matches_bytes = matches,
    .read = read_bundle,
};
