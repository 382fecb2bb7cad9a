/* What a reader of one file format provides. The table of them is in format.c. */
#pragma once

#include "import/import.h"
#include "import/samples/frame_list.h"

/* What a format may look at before it reads. */
enum {
    IMPORT_HEAD_BYTES = 256 << 10
};

struct import_format {
    const char *name;
    bool may_be_empty; /* the reader itself judges a file without samples */

    /* These tell the format. A binary one knows its first bytes. A text one knows a line that
     * no other has, which may stand anywhere. Where there is no such line, a text one judges many
     * lines at once. */
    bool (*matches_bytes)(struct substring head);
    bool (*matches_line)(struct substring line);
    bool (*matches_text)(struct substring head);

    /* Fills an empty profile. The caller names the source in errors, reports its skipped lines, checks it for
     * read errors, and refuses a profile without samples. `options` is never NULL. */
    bool (*read)(struct source *source, const struct import_options *options, struct profile *profile,
                 GError **error);
    /* Instead of `read`, where one file goes on in the next. It names the source in its errors itself. */
    bool (*read_together)(struct source **sources, size_t count, struct profile *profile, GError **error);
};

extern const struct import_format folded_format, pprof_format, jfr_format, perf_script_format,
    perf_data_format, hprof_format, xtrace_format, thread_dump_format, bundle_format;

/* Undoes compression and encoding, and passes over leading text of no known format. */
const struct import_format *format_detect(struct source *source, GError **error);

/* The whole lines ahead: up to IMPORT_HEAD_BYTES of them, or one long one. */
struct substring format_peek_lines(struct source *source);

/* Puts the number of the line last read before the error's message, and is false. */
bool fail_at_line(const struct source *source, GError **error);

/* The window, for import_options.by_time, of what happened this long after the start. */
window_id add_time_slice(struct profile *profile, int64_t start_unix_ns, int64_t offset_ns);
/* Adds those in which nothing happened, since a time without a window counts as not recorded. A file may
 * claim any length, so this stops after about three hours. */
void fill_time_slices(struct profile *profile, int64_t start_unix_ns, int64_t duration_ns);

/* The name of a frame that has none: "[libfoo.so]" for /usr/lib/libfoo.so, "[unknown]" for no module. */
string_id intern_stand_in(struct profile *profile, struct substring module);

static inline string_id intern_substring(struct profile *profile, struct substring text)
{
    return text.length ? profile_intern_bytes(profile, text.text, text.length) : 0;
}
