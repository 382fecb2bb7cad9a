#include "import/format.h"

#include <inttypes.h>

#include "base/clock.h"
#include "import/folded/folded.h"
#include "import/source/decode.h"

static const struct import_format *const formats[] = {
    &bundle_format, &jfr_format,         &perf_data_format,   &pprof_format,  &hprof_format,
    &xtrace_format, &thread_dump_format, &perf_script_format, &folded_format,
};

/* Files that people bring but hearth cannot read, with what to do about each. */
static const struct {
    const char *magic;
    const char *advice;
} unreadable[] = {
    {"UTTH", "this is a binary -Xtrace file; turn it into text with 'traceformat FILE' "
             "(or 'java com.ibm.jvm.TraceFormat FILE') from the JVM that wrote it, and give the .fmt file"},
    {"\xe4\xe3\xe3\xc8", "this is a binary -Xtrace file from z/OS; turn it into text with "
                         "'java com.ibm.jvm.TraceFormat FILE', and give the .fmt file"},
    {"PK\x03\x04", "this is a zip archive; unzip it and give the files"},
    {"\x28\xb5\x2f\xfd", "this is compressed with zstd; use 'zstd -dc FILE | hearth report -'"},
    {"\xfd\x37zXZ", "this is compressed with xz; use 'xz -dc FILE | hearth report -'"},
    {"BZh91AY", "this is compressed with bzip2; use 'bzip2 -dc FILE | hearth report -'"},
    {"\177ELF", "this is a program or a core dump, not a profile"},
    {"# callgrind format", "this is Callgrind's output, which has calls but no stacks"},
    {"desc: I1 cache:", "this is Cachegrind's output, which has no stacks"},
    {"Flat profile:", "this is gprof's output, which has calls but no stacks"},
    {"# HELP ", "these are Prometheus metrics, not a profile"},
    {"# TYPE ", "these are Prometheus metrics, not a profile"},
};

static bool check_readable(struct substring head, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(unreadable); i++) {
        if (substring_starts(head, unreadable[i].magic))
            return fail(error, "%s", unreadable[i].advice);
    }
    struct substring first_line = substring_take_field(&head, '\n');
    if (substring_starts(first_line, "JAVA PROFILE 1.0.") && substring_first(first_line, '\0'))
        return fail(error, "this is a binary HPROF file, such as a heap dump; hearth reads the text that "
                           "-agentlib:hprof writes with format=a");
    return true;
}

struct substring format_peek_lines(struct source *source)
{
    for (size_t wanted = IMPORT_HEAD_BYTES;; wanted *= 2) {
        struct substring ahead = source_peek(source, wanted);
        ahead.length = MIN(ahead.length, wanted);
        const char *newline = substring_last(ahead, '\n');
        if (ahead.length < wanted || (!newline && wanted > SOURCE_MAX_LINE_BYTES))
            return ahead;
        if (newline)
            return substring_between(ahead.text, newline + 1);
    }
}

static const struct import_format *match_text(struct substring head)
{
    if (folded_is_certain(head))
        return &folded_format;
    for (struct substring rest = head; rest.length;) {
        struct substring line = substring_trim_end(substring_take_field(&rest, '\n'));
        for (size_t i = 0; line.length && i < G_N_ELEMENTS(formats); i++) {
            if (formats[i]->matches_line && formats[i]->matches_line(line))
                return formats[i];
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (formats[i]->matches_text && formats[i]->matches_text(head))
            return formats[i];
    }
    return NULL;
}

/* A thread dump may stand far into a server's log. The last lines of each stretch are looked at again with
 * the next, for they may be the header of what follows. */
static const struct import_format *search_text(struct source *source, bool *blank)
{
    for (struct substring head = format_peek_lines(source); head.length; head = format_peek_lines(source)) {
        const struct import_format *format = match_text(head);
        if (format)
            return format;
        size_t stretch = head.length < IMPORT_HEAD_BYTES / 2 ? head.length : head.length * 3 / 4;
        struct substring line;
        for (size_t passed = 0; passed < stretch && source_line(source, &line); passed += line.length + 1) {
            if (substring_trim(line).length) {
                source_skip_line(source, source_line_number(source));
                *blank = false;
            }
        }
    }
    return NULL;
}

const struct import_format *format_detect(struct source *source, GError **error)
{
    decode_gzip(source);
    if (folded_is_certain(format_peek_lines(source)))
        return &folded_format;
    struct substring head = source_peek(source, IMPORT_HEAD_BYTES);
    if (!check_readable(head, error))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (formats[i]->matches_bytes && formats[i]->matches_bytes(head))
            return formats[i];
    }
    decode_text(source);
    bool blank = true;
    const struct import_format *format = search_text(source, &blank);
    if (!format && source_check(source, error))
        error_set(error, HEARTH_ERROR_FAILED, "%s",
                  blank
                      ? "it is empty"
                      : "it holds no stacks in a format that hearth knows (pprof, folded text, perf script, "
                        "perf.data, JFR, HPROF text, -Xtrace text, thread dumps, javacores, bundles)");
    return format;
}

bool fail_at_line(const struct source *source, GError **error)
{
    g_prefix_error(error, "line %" PRIu64 ": ", source_line_number(source));
    return false;
}

#define SLICE_NS (100 * NS_PER_MS)
#define MOST_FILLED_SLICES 100000

window_id add_time_slice(struct profile *profile, int64_t start_unix_ns, int64_t offset_ns)
{
    int64_t slice_start_ns = add_saturating(start_unix_ns, MAX(offset_ns, 0) / SLICE_NS * SLICE_NS);
    return profile_add_window(profile, (struct window){slice_start_ns, SLICE_NS});
}

void fill_time_slices(struct profile *profile, int64_t start_unix_ns, int64_t duration_ns)
{
    add_time_slice(profile, start_unix_ns, 0);
    for (int64_t slice = 1; slice < MIN(duration_ns / SLICE_NS, MOST_FILLED_SLICES); slice++)
        add_time_slice(profile, start_unix_ns, slice * SLICE_NS);
}

string_id intern_stand_in(struct profile *profile, struct substring module)
{
    const char *slash = substring_last(module, '/');
    if (slash)
        module = substring_between(slash + 1, substring_end(module));
    if (!module.length)
        return profile_intern(profile, NAME_UNKNOWN);
    if (module.text[0] == '[' && substring_ends(module, "]"))
        return intern_substring(profile, module);
    g_autofree char *name = g_strdup_printf("[%.*s]", (int)module.length, module.text);
    return profile_intern(profile, name);
}
