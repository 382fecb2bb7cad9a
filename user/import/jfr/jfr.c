/* JFR: a row of chunks that each stand alone, so only one is in memory at a time. */
#include <inttypes.h>

#include "base/notice.h"
#include "base/units.h"
#include "import/jfr/events.h"
#include "profile/model/level.h"

enum {
    MAX_CHUNK_BYTES = 2047 << 20,
    NEWEST_MAJOR_VERSION = 2,
    OLD_HEADER_BYTES = 16,
};

static bool jfr_matches(struct substring head)
{
    return head.length >= 4 && memcmp(head.text, "FLR", 4) == 0;
}

/* The chunk ahead, or nothing if it has not been finished. Until then the JVM leaves zeros in the header. */
static bool peek_chunk(struct source *source, struct substring *chunk, bool *is_old, GError **error)
{
    struct substring ahead = source_peek(source, JFR_HEADER_BYTES);
    struct reader header = reader_over(ahead.text, ahead.length);
    reader_bytes(&header, 4);
    uint64_t major = reader_be(&header, 2), minor = reader_be(&header, 2), size = reader_be(&header, 8);
    bool has_pools = reader_be(&header, 8), has_metadata = reader_be(&header, 8);
    *chunk = (struct substring){0};
    *is_old = major == 0;
    if (header.failed || !jfr_matches(ahead))
        return true;
    if (major > NEWEST_MAJOR_VERSION)
        return fail(error, "it has format %" PRIu64 ".%" PRIu64 ", which is newer than this hearth", major,
                    minor);
    if (*is_old ? size < OLD_HEADER_BYTES : size < JFR_HEADER_BYTES || !has_pools || !has_metadata)
        return true;
    if (*is_old && size <= MAX_CHUNK_BYTES) {
        /* That was the position of the metadata, which comes last and begins with its own size. */
        ahead = source_peek(source, size + 4);
        header = reader_over(ahead.text, ahead.length);
        reader_seek(&header, size);
        size += reader_be(&header, 4);
    }
    if (size > MAX_CHUNK_BYTES)
        return fail(error, "it is larger than the limit of %d MiB", MAX_CHUNK_BYTES >> 20);
    ahead = source_peek(source, size);
    if (!header.failed && ahead.length >= size)
        *chunk = (struct substring){ahead.text, size};
    return true;
}

static bool read_chunk(struct jfr_import *import, struct substring bytes, bool is_old, struct window *whole,
                       GError **error)
{
    AUTO(jfr_chunk) chunk = jfr_chunk_create(bytes.text, bytes.length, is_old);
    if (!(is_old ? jfr_read_old_metadata(chunk) : jfr_read_metadata(chunk)) || chunk->start_unix_ns < 0)
        return fail(error, "its metadata is damaged");
    if (!import->start_unix_ns)
        import->start_unix_ns = whole->start_unix_ns = chunk->start_unix_ns;
    int64_t end_unix_ns = MAX(add_saturating(whole->start_unix_ns, whole->duration_ns),
                              add_saturating(chunk->start_unix_ns, MAX(chunk->duration_ns, 0)));
    whole->start_unix_ns = MIN(whole->start_unix_ns, chunk->start_unix_ns);
    whole->duration_ns = end_unix_ns - whole->start_unix_ns;
    return jfr_add_events(import, chunk, error);
}

static void notice_flaws(const struct jfr_import *import, const char *name)
{
    if (import->data_losses)
        notice("%s: the JVM dropped events %" PRId64 " times while recording", name, import->data_losses);
    if (import->unread_events)
        notice("%s: %" PRId64
               " events of types that hearth does not know are left out, being damaged or of too many types",
               name, import->unread_events);
    g_autofree char *capped = format_size(import->capped_bytes);
    if (import->capped_bytes)
        notice("%s: alloc leaves out %s that threads seem to have allocated before the recording", name,
               capped);
}

static bool jfr_read(struct source *source, const struct import_options *options, struct profile *profile,
                     GError **error)
{
    AUTO(jfr_weights) weights = jfr_weights_create();
    AUTO(jfr_pauses) pauses = jfr_pauses_create();
    g_autoptr(GArray) old_objects = g_array_new(FALSE, FALSE, sizeof(struct sample));
    struct jfr_import import = {profile, options->by_time, options->event,
                                weights, pauses,           .old_objects = old_objects};
    struct window whole = {0};
    unsigned chunks = 0;
    for (struct substring bytes; source_peek(source, 1).length; chunks++) {
        bool is_old;
        if (!peek_chunk(source, &bytes, &is_old, error) ||
            (bytes.length && !read_chunk(&import, bytes, is_old, &whole, error))) {
            g_prefix_error(error, "JFR chunk %u: ", chunks + 1);
            return false;
        }
        if (!bytes.length)
            break;
        source_consume(source, bytes.length, 0);
    }
    if (chunks == 0)
        return fail(error, "this JFR file has no finished chunk: it is cut short, or still being written; "
                           "'jcmd PID JFR.dump' gives a whole one");
    if (source_peek(source, 1).length)
        notice("%s: what follows its %u finished %s is cut short or still being written, and is left out",
               source_name(source), chunks, chunks == 1 ? "chunk" : "chunks");
    notice_flaws(&import, source_name(source));
    jfr_pauses_finish(pauses, profile);
    for (guint i = 0; i < old_objects->len; i++)
        profile_add_sample(profile, &g_array_index(old_objects, struct sample, i));
    if (!profile_event_count(profile))
        return fail(error,
                    "this JFR file has no samples, allocations, waits or I/O; record with settings=profile");
    if (options->by_time)
        fill_time_slices(profile, import.start_unix_ns, whole.duration_ns);
    else
        profile_add_window(profile, whole);
    for (event_id id = 0; id < profile_event_count(profile); id++) {
        if (event_has_trait(profile_event(profile, id)->name, EVENT_IS_LEVEL))
            level_hold_to_end(profile, id);
    }
    return true;
}

const struct import_format jfr_format = {
    .name = "JFR",
    .matches_bytes = jfr_matches,
    .read = jfr_read,
};
