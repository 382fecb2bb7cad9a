/* The text of `perf script`, and of simpleperf's imitation of it. */
#include "import/perf/script.h"

#include <inttypes.h>

#include "base/notice.h"
#include "import/format.h"
#include "import/perf/callers.h"
#include "import/perf/events.h"
#include "import/perf/frames.h"
#include "import/samples/memo.h"
#include "import/samples/sample_queue.h"

struct script {
    struct source *source;
    const struct import_options *options;
    struct profile *profile;
    struct perf_extent *extent; /* or NULL */
    struct memo *known_frames, *known_threads;
    struct perf_callers callers;
    struct perf_events *events;
    struct sample_queue *samples;
    GArray *new_frames;
    struct frame_list *stack;
    bool saw_header;
    int64_t lost_records, first_time_ns;

    /* The sample in hand. */
    bool is_open;
    struct sample sample;
    uint64_t doubtful_line; /* of a header that needs frames to be believed, or 0 */
    GString *kept;          /* that header, or the payload of a certain one */
};

static label_set_id thread_labels(struct script *script, const struct perf_header *header)
{
    struct substring ids = header->ids;
    size_t count;
    const uint32_t *known = memo_find(
        script->known_threads,
        ids.length ? substring_between(header->command.text, substring_end(ids)) : header->command, &count);
    if (known)
        return *known;
    struct profile *profile = script->profile;
    struct substring pid = ids.length ? substring_take_field(&ids, '/') : ids;
    /* perf prints the thread's name, which is the process's unless the thread has changed it. */
    const struct label labels[] = {
        {profile_intern(profile, LABEL_PROCESS), intern_substring(profile, header->command)},
        {profile_intern(profile, LABEL_THREAD), intern_substring(profile, header->command)},
        {profile_intern(profile, LABEL_PID), intern_substring(profile, pid)},
        {profile_intern(profile, LABEL_TID), intern_substring(profile, ids.length ? ids : pid)},
    };
    label_set_id id = profile_add_labels(profile, labels, G_N_ELEMENTS(labels));
    memo_add(script->known_threads, &id, 1);
    return id;
}

static bool add_frames(struct script *script, const struct perf_frame *text, GError **error)
{
    g_array_set_size(script->new_frames, 0);
    perf_frames_make(script->profile, text, script->new_frames);
    return frame_list_append(script->stack, (frame_id *)script->new_frames->data, script->new_frames->len,
                             error);
}

static void widen(struct perf_period *period, int64_t time_us)
{
    period->first_us = period->last_us ? MIN(period->first_us, time_us) : time_us;
    period->last_us = MAX(period->last_us, time_us);
}

static void extend(struct perf_extent *extent, label_set_id thread, int64_t time_ns)
{
    extent->samples++;
    if (thread >= extent->threads->len)
        g_array_set_size(extent->threads, thread + 1);
    if (time_ns < 0)
        return;
    widen(&extent->whole, time_ns / 1000);
    widen(&g_array_index(extent->threads, struct perf_period, thread), time_ns / 1000);
}

static bool describe_sample(struct script *script, const struct perf_header *header, GError **error)
{
    script->sample = (struct sample){.labels = thread_labels(script, header)};
    if (!perf_events_weigh(script->events, header, &script->sample, error))
        return false;
    if (script->extent)
        extend(script->extent, script->sample.labels, header->time_ns);
    if (script->options->by_time && header->time_ns >= 0) {
        if (script->first_time_ns < 0)
            script->first_time_ns = header->time_ns;
        script->sample.window = add_time_slice(script->profile, 0, header->time_ns - script->first_time_ns);
    }
    return true;
}

static bool close_sample(struct script *script, GError **error)
{
    if (!script->is_open)
        return true;
    script->is_open = false;
    struct substring kept = {script->kept->str, script->kept->len};
    struct perf_header header = {.payload = kept, .time_ns = -1, .period = -1};
    if (script->doubtful_line && kept.length)
        perf_header_parse(kept, &header);
    struct perf_frame frame;
    struct substring text = script->stack->depth ? (struct substring){0} : perf_payload_frame(header.payload);
    if (text.length && perf_frame_parse(text, &frame) && !add_frames(script, &frame, error))
        return false;
    if (script->doubtful_line && !script->stack->depth) {
        source_skip_line(script->source, script->doubtful_line);
        return true;
    }
    if (script->doubtful_line && !describe_sample(script, &header, error))
        return false;
    sample_queue_add(script->samples, &script->sample, script->stack);
    return true;
}

/* `header` is NULL for a line that only frames can show to be a header. */
static bool open_sample(struct script *script, struct substring line, const struct perf_header *header,
                        GError **error)
{
    if (!close_sample(script, error))
        return false;
    script->is_open = true;
    script->saw_header |= header != NULL;
    script->doubtful_line = header ? 0 : source_line_number(script->source);
    struct substring kept = header ? header->payload : line;
    g_string_append_len(g_string_truncate(script->kept, 0), kept.text, (gssize)kept.length);
    return !header || describe_sample(script, header, error);
}

/* -F +srcline puts "  FILE:LINE" or "  MODULE[ADDRESS]" under each frame. */
static bool read_source_line(struct script *script, struct substring line)
{
    const char *colon = substring_last(line, ':');
    if (!script->stack->depth || !substring_take_prefix(&line, "  ") || is_blank(line.text[0]))
        return false;
    bool inlined = substring_take_suffix(&line, " (inlined)");
    int64_t number;
    if (!colon || colon >= substring_end(line) ||
        !substring_to_number(substring_between(colon + 1, substring_end(line)), &number))
        return substring_ends(line, "]") && !substring_first(line, ' ');
    frame_id *last = &script->stack->frames[script->stack->depth - 1];
    struct frame frame = *profile_frame(script->profile, *last);
    frame.file = number ? intern_substring(script->profile, substring_between(line.text, colon)) : 0;
    frame.line = (uint32_t)number;
    /* The file may show more than the name did. */
    frame.runtime = frame.runtime == RUNTIME_NATIVE ? RUNTIME_NONE : frame.runtime;
    frame.flags |= inlined ? FRAME_INLINED : 0;
    *last = profile_add_frame(script->profile, &frame);
    return true;
}

static bool read_frame(struct script *script, const struct perf_frame *frame, bool remember, GError **error)
{
    /* -F ip,sym gives stacks with no header at all. */
    if (!script->is_open && !open_sample(script, substring_of(""), NULL, error))
        return false;
    if (!add_frames(script, frame, error))
        return false;
    if (remember && !perf_frames_need_address(frame))
        memo_add(script->known_frames, (frame_id *)script->new_frames->data, script->new_frames->len);
    return true;
}

static bool read_line(struct script *script, struct substring line, GError **error)
{
    struct substring key = script->is_open ? perf_after_address(line) : (struct substring){0};
    size_t count;
    const frame_id *known = key.length ? memo_find(script->known_frames, key, &count) : NULL;
    if (known)
        return frame_list_append(script->stack, known, count, error);
    if (!substring_trim(line).length)
        return close_sample(script, error);

    struct perf_header header;
    bool is_header = line.text[0] != '\t' && perf_header_parse(line, &header);
    if (is_header && substring_starts(header.payload, " PERF_RECORD_")) {
        script->lost_records += substring_starts(header.payload, " PERF_RECORD_LOST");
        return close_sample(script, error);
    }
    if (is_header && header.is_certain)
        return open_sample(script, line, &header, error);
    struct perf_frame frame;
    if ((script->is_open || !script->saw_header) && perf_frame_parse(line, &frame))
        return read_frame(script, &frame, key.length, error);
    if (line.text[0] == '#' || read_source_line(script, line))
        return true;
    /* Other output in the middle of a stack must not be taken for the next sample. */
    bool interrupts = script->is_open && (!script->doubtful_line || script->stack->depth);
    if (is_header && !interrupts)
        return open_sample(script, line, NULL, error);
    source_skip_line(script->source, source_line_number(script->source));
    return true;
}

static bool read_line_and_callers(struct script *script, struct substring line, GError **error)
{
    size_t depth = script->stack->depth;
    if (!read_line(script, line, error))
        return false;
    if (script->stack->depth > depth)
        return perf_callers_advance(&script->callers, script->source, script->stack, depth == 0, error);
    perf_callers_interrupt(&script->callers);
    return true;
}

bool perf_script_read(struct source *source, const struct import_options *options, struct profile *profile,
                      struct perf_extent *extent, GError **error)
{
    AUTO(memo) known_frames = memo_create();
    AUTO(memo) known_threads = memo_create();
    AUTO(memo) known_callers = memo_create();
    AUTO(perf_events) events = perf_events_create();
    AUTO(sample_queue) samples = sample_queue_create(profile);
    g_autoptr(GArray) new_frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
    g_autofree struct frame_list *stack = frame_list_create();
    g_autoptr(GString) kept = g_string_new(NULL);
    struct script script = {
        .source = source,
        .options = options,
        .profile = profile,
        .extent = extent,
        .known_frames = known_frames,
        .known_threads = known_threads,
        .callers = {.known_runs = known_callers, .known_frames = known_frames},
        .events = events,
        .samples = samples,
        .new_frames = new_frames,
        .stack = stack,
        .first_time_ns = -1,
        .kept = kept,
    };
    for (struct substring line; source_line(source, &line);) {
        if (!read_line_and_callers(&script, line, error))
            return fail_at_line(source, error);
    }
    if (script.lost_records)
        notice("%s: perf lost events in %" PRId64 " places while recording", source_name(source),
               script.lost_records);
    if (!close_sample(&script, error))
        return false;
    sample_queue_flush(samples);
    perf_events_add_to(events, options->event, profile);
    if (script.first_time_ns >= 0)
        fill_time_slices(profile, 0, profile_time_range(profile).duration_ns);
    return true;
}

static bool script_read(struct source *source, const struct import_options *options, struct profile *profile,
                        GError **error)
{
    return perf_script_read(source, options, profile, NULL, error);
}

static bool script_matches(struct substring line)
{
    struct perf_header header;
    struct perf_frame frame;
    if (perf_header_parse(line, &header) && header.is_certain && header.event.length)
        return true;
    if (!perf_after_address(line).length || !perf_frame_parse(line, &frame))
        return false;
    bool is_padded = line.text[0] == '\t' && substring_end(frame.address) == line.text + 17;
    return is_padded || (frame.symbol.length && frame.address.length >= 3 &&
                         (substring_starts(frame.module, "/") || substring_starts(frame.module, "[")));
}

/* With few fields, only --header shows whose text it is. perf report prints the same header over its table.
 */
static bool header_matches(struct substring head)
{
    return (substring_find(head, "\n# perf version :") || substring_find(head, "\n# captured on")) &&
           !substring_find(head, "\n# Total Lost Samples") && !substring_find(head, "\n# Overhead") &&
           !substring_find(head, "\n# Children");
}

const struct import_format perf_script_format = {
    .name = "perf script text",
    .matches_line = script_matches,
    .matches_text = header_matches,
    .read = script_read,
};
