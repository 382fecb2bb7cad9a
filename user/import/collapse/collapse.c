#include "import/collapse/collapse.h"

#include "base/interner.h"
#include "base/notice.h"
#include "import/collapse/names.h"
#include "import/collapse/sums.h"
#include "import/format.h"
#include "import/perf/callers.h"
#include "import/perf/data.h"
#include "import/perf/line.h"
#include "import/samples/memo.h"
#include "import/source/decode.h"

struct collapse {
    struct collapse_options options;
    GString *event; /* the one that is kept; empty until it is known */
    bool told_of_other_events;
    struct interner *names; /* none holds a ';' */
    struct collapse_sums *sums;
    struct memo *known_threads;
    /* Frames are spelled otherwise under a Java command, so that is the context of these keys. */
    struct memo *known_frames, *known_callers;
    struct perf_callers callers;
    GString *text;
    GArray *new_names;
    uint64_t samples;

    /* The sample in hand. Its lists are innermost first. */
    struct frame_list *root, *stack;
    bool in_java;
    int64_t period;
};

struct collapse *collapse_create(const struct collapse_options *options)
{
    struct collapse *collapse = g_new(struct collapse, 1);
    *collapse = (struct collapse){
        .options = *options,
        .event = g_string_new(options->event),
        .names = interner_create(),
        .sums = collapse_sums_create(),
        .known_threads = memo_create(),
        .known_frames = memo_create(),
        .known_callers = memo_create(),
        .text = g_string_new(NULL),
        .new_names = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
        .root = frame_list_create(),
        .stack = frame_list_create(),
    };
    return collapse;
}

void collapse_destroy(struct collapse *collapse)
{
    if (!collapse)
        return;
    g_string_free(collapse->event, TRUE);
    interner_destroy(collapse->names);
    collapse_sums_destroy(collapse->sums);
    memo_destroy(collapse->known_threads);
    memo_destroy(collapse->known_frames);
    memo_destroy(collapse->known_callers);
    g_string_free(collapse->text, TRUE);
    g_array_unref(collapse->new_names);
    g_free(collapse->root);
    g_free(collapse->stack);
    g_free(collapse);
}

/* The names in `text`, where each ends in ';', last first. They go into `memo` unless that is NULL. */
static const uint32_t *intern_names(struct collapse *collapse, struct memo *memo, size_t *count)
{
    g_array_set_size(collapse->new_names, 0);
    for (struct substring rest = {collapse->text->str, collapse->text->len};
         substring_take_suffix(&rest, ";");) {
        const char *separator = substring_last(rest, ';');
        struct substring name = substring_between(separator ? separator + 1 : rest.text, substring_end(rest));
        uint32_t number = interner_add(collapse->names, name.text, name.length);
        g_array_append_val(collapse->new_names, number);
        rest.length -= name.length;
    }
    *count = collapse->new_names->len;
    if (memo)
        memo_add(memo, (uint32_t *)collapse->new_names->data, *count);
    return (uint32_t *)collapse->new_names->data;
}

static bool keeps_event(struct collapse *collapse, struct substring event)
{
    if (event.length && !collapse->event->len)
        g_string_append_len(collapse->event, event.text, (gssize)event.length);
    if (!event.length ||
        substring_equal(event, (struct substring){collapse->event->str, collapse->event->len}))
        return true;
    if (!collapse->options.event && !collapse->told_of_other_events)
        notice("keeping the first event, %s, and leaving out others such as %.*s; choose with --event-filter",
               collapse->event->str, (int)event.length, event.text);
    collapse->told_of_other_events = true;
    return false;
}

static bool start_sample(struct collapse *collapse, const struct collapse_header *header, GError **error)
{
    if (!keeps_event(collapse, header->event))
        return true;
    size_t count;
    const uint32_t *names = memo_find(collapse->known_threads, header->thread, &count);
    if (!names) {
        collapse_append_root(g_string_truncate(collapse->text, 0), header, &collapse->options);
        g_string_append_c(collapse->text, ';');
        names = intern_names(collapse, collapse->known_threads, &count);
    }
    collapse->in_java = substring_starts(header->command, "java");
    collapse->callers.context = collapse->in_java;
    collapse->period = header->period;
    collapse->root->depth = 0;
    return frame_list_append(collapse->root, names, count, error);
}

static bool end_sample(struct collapse *collapse, GError **error)
{
    struct frame_list *stack = collapse->stack;
    if (!collapse->root->depth)
        return true;
    if (!frame_list_append(stack, collapse->root->frames, collapse->root->depth, error))
        return false;
    collapse_sums_add(collapse->sums, stack->frames, stack->depth, collapse->period);
    collapse->root->depth = stack->depth = 0;
    collapse->samples++;
    return true;
}

static bool read_frame(struct collapse *collapse, struct source *source, struct substring line,
                       GError **error)
{
    struct memo *memo = collapse->known_frames;
    struct perf_callers *callers = &collapse->callers;
    struct substring key = perf_after_address(line);
    size_t count;
    const uint32_t *names =
        key.length ? memo_find_key(memo, memo_key_in(memo_key_of(key), collapse->in_java), &count) : NULL;
    if (!names) {
        if (!collapse_append_frames(g_string_truncate(collapse->text, 0), line, collapse->in_java,
                                    &collapse->options)) {
            source_skip_line(source, source_line_number(source));
            perf_callers_interrupt(callers);
            return true;
        }
        /* With no symbol, the script names the frame after the end of its address. */
        bool needs_address = !key.length || substring_starts(key, " (") ||
                             (collapse->options.addresses && substring_find(key, "[unknown]"));
        names = intern_names(collapse, needs_address ? NULL : memo, &count);
    }
    bool is_first = !collapse->stack->depth;
    return !collapse->root->depth ||
           (frame_list_append(collapse->stack, names, count, error) &&
            perf_callers_advance(callers, source, collapse->stack, is_first && count, error));
}

static bool read_line(struct collapse *collapse, struct source *source, struct substring line, GError **error)
{
    if (!substring_trim_end(line).length) {
        perf_callers_interrupt(&collapse->callers);
        return end_sample(collapse, error);
    }
    struct perf_header strict;
    /* A command's name may begin as a comment does. */
    if (line.text[0] == '#' && !(perf_header_parse(line, &strict) && strict.is_certain))
        return true;
    struct collapse_header header;
    if (!is_blank(line.text[0]) && collapse_parse_header(line, &header))
        return start_sample(collapse, &header, error);
    return read_frame(collapse, source, line, error);
}

static bool read_lines(struct collapse *collapse, struct source *source, GError **error)
{
    uint64_t samples_before = collapse->samples;
    collapse->callers =
        (struct perf_callers){.known_runs = collapse->known_callers, .known_frames = collapse->known_frames};
    for (struct substring line; source_line(source, &line);) {
        if (!read_line(collapse, source, line, error))
            return fail_at_line(source, error);
    }
    if (!source_check(source, error))
        return false;
    if (collapse->samples == samples_before && collapse->options.event && collapse->told_of_other_events)
        return fail(error, "it has no samples of the event %s", collapse->options.event);
    if (collapse->samples == samples_before)
        return fail(error,
                    "it holds no call graphs as perf script prints them; record with 'perf record -g', "
                    "or use 'hearth report', which reads more");
    if (collapse->root->depth)
        notice("%s: the last sample is left out, as no blank line ends it", source_name(source));
    collapse->root->depth = collapse->stack->depth = 0;
    source_report_skipped(source);
    return true;
}

bool collapse_read(struct collapse *collapse, struct source *source, GError **error)
{
    decode_gzip(source);
    bool is_text = !perf_data_matches(source_peek(source, IMPORT_HEAD_BYTES));
    if (is_text)
        decode_text(source);
    if ((is_text || perf_data_to_script(source, collapse->options.pid || collapse->options.tid, error)) &&
        read_lines(collapse, source, error))
        return true;
    g_prefix_error(error, "%s: ", source_name(source));
    return false;
}

void collapse_write(struct collapse *collapse, FILE *out)
{
    collapse_sums_write(collapse->sums, collapse->names, out);
}
