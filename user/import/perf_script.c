/* The text of `perf script`, and of simpleperf's imitation of it. */
#include <inttypes.h>

#include "base/interner.h"
#include "base/notice.h"
#include "import/format.h"
#include "import/memo.h"
#include "import/perf_line.h"
#include "symbolize/perf_map_names.h"

enum {
    MAX_EVENTS = 4096
};

struct script {
    struct source *source;
    const struct import_options *options;
    struct profile *profile;
    struct memo *known_frames, *known_threads;
    struct interner *event_names; /* as perf writes them, numbered like the profile's events */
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

/* "cpu/cycles/P" and "cycles:uppp" are both "cycles". */
static struct span plain_event_name(struct span name)
{
    const char *colon = span_last(name, ':');
    struct span modifiers = colon ? span_between(colon + 1, span_end(name)) : span_of("-");
    while (modifiers.length && span_first(span_of("ukhpPGHISDWeb"), modifiers.text[0]))
        modifiers = span_between(modifiers.text + 1, span_end(modifiers));
    if (colon && !modifiers.length)
        name = span_between(name.text, colon);
    struct span inner = name;
    bool of_cpu = span_take_prefix(&inner, "cpu/");
    inner = span_take_field(&inner, '/');
    if (of_cpu)
        return span_first(inner, '=') ? name : inner;
    /* Terms such as cpu-clock/freq=99/ follow the event's name; any other first part is a PMU's. */
    return span_ends(inner, "-clock") || span_is(inner, "cycles") ? inner : name;
}

static char *usual_event_name(struct span plain)
{
    static const char *const names[][2] = {
        {"", "cpu"},
        {"cpu-clock", "cpu"},
        {"task-clock", "cpu"},
        {"cpu-cycles", "cycles"},
        {"page-faults", "faults"},
        {"context-switches", "switches"},
        {"cs", "switches"},
        {"cache-misses", "llc-misses"},
        {"offcpu-time", "offcpu"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (span_is(plain, names[i][0]))
            return g_strdup(names[i][1]);
    }
    return g_strdup_printf("%s%.*s", span_first(plain, ':') ? "tracepoint:" : "", (int)plain.length,
                           plain.text);
}

static void add_event(struct script *script, const struct perf_header *header)
{
    struct span plain = header->event.length ? plain_event_name(header->event) : span_of("");
    g_autofree char *usual = usual_event_name(plain);
    struct event event = event_describe(usual);
    bool counts_time =
        header->event.length && (event.measures & MEASURE_BIT(MEASURE_TIME)) && header->period > 0;
    event.measures = MEASURE_BIT(MEASURE_COUNT) | (counts_time ? MEASURE_BIT(MEASURE_TIME) : 0);
    if (!counts_time)
        event.default_measure = MEASURE_COUNT;
    if (header->period < 0 && !g_str_has_prefix(usual, "tracepoint:"))
        event.count_unit = "samples";
    else if (!event_kind_find(usual))
        event.count_unit = "events";
    if (counts_time && event.default_measure == MEASURE_COUNT)
        event.period = header->period;

    const char *wanted = script->options->event;
    if (wanted && (span_is(header->event, wanted) || span_is(plain, wanted)))
        event.name = wanted;
    /* cycles:u and cycles:k in one file stay apart. */
    g_autoptr(GString) own =
        g_string_new(profile_string(script->profile, intern_span(script->profile, header->event)));
    for (event_id id; profile_find_event(script->profile, event.name, &id); event.name = own->str) {
        if (event.name == own->str || !own->len)
            g_string_append_c(own, '+');
    }
    profile_add_event(script->profile, &event);
}

static label_set_id thread_labels(struct script *script, const struct perf_header *header)
{
    struct span ids = header->ids;
    size_t count;
    const uint32_t *known =
        memo_find(script->known_threads,
                  ids.length ? span_between(header->command.text, span_end(ids)) : header->command, &count);
    if (known)
        return *known;
    struct profile *profile = script->profile;
    struct span pid = ids.length ? span_take_field(&ids, '/') : ids;
    /* perf prints the thread's name, which is the process's unless the thread has changed it. */
    const struct label labels[] = {
        {profile_intern(profile, LABEL_PROCESS), intern_span(profile, header->command)},
        {profile_intern(profile, LABEL_THREAD), intern_span(profile, header->command)},
        {profile_intern(profile, LABEL_PID), intern_span(profile, pid)},
        {profile_intern(profile, LABEL_TID), intern_span(profile, ids.length ? ids : pid)},
    };
    label_set_id id = profile_add_labels(profile, labels, G_N_ELEMENTS(labels));
    memo_add(script->known_threads, &id, 1);
    return id;
}

/* Takes a C++ parameter list, and a `const` after it, off the name. */
static struct span take_parameters(struct span *name)
{
    struct span rest = *name;
    span_take_suffix(&rest, " const");
    size_t depth = 0;
    for (size_t i = span_ends(rest, ")") ? rest.length : 0; i > 1; i--) {
        depth += rest.text[i - 1] == ')';
        if (rest.text[i - 1] != '(' || --depth)
            continue;
        rest.length = i - 1;
        if (span_ends(rest, "operator") || span_ends(rest, " "))
            break;
        struct span parameters = span_between(span_end(rest), span_end(*name));
        *name = rest;
        return parameters;
    }
    return (struct span){0};
}

static bool is_kernel(const struct perf_frame *text)
{
    struct span module = text->module;
    if (!module.length || span_is(module, NAME_UNKNOWN) || span_is(module, "inlined"))
        return text->address.length == 16 && span_starts(text->address, "ffff") &&
               !span_starts(text->address, "ffffffffff600");
    static const char *const user_regions[] = {"[vdso",  "[vsyscall", "[vectors", "[anon",   "[heap",
                                               "[stack", "[JIT",      "[uprobes", "[sigpage"};
    for (size_t i = 0; i < G_N_ELEMENTS(user_regions); i++) {
        if (span_starts(module, user_regions[i]))
            return false;
    }
    return span_starts(module, "[") || span_find(module, "vmlinux") || span_ends(module, ".ko") ||
           span_find(module, ".ko.") || span_starts(module, "bpf_prog_");
}

/* Appends to `new_frames`, innermost first. */
static void make_frames(struct script *script, const struct perf_frame *text)
{
    struct profile *profile = script->profile;
    struct span symbol = text->symbol, digits = text->address;
    bool inlined = span_is(text->module, "inlined");
    struct span module = inlined || span_is(text->module, NAME_UNKNOWN) ? (struct span){0} : text->module;
    bool generated = span_find(module, "/perf-") && span_ends(module, ".map");
    struct frame frame = {.module = intern_span(profile, module), .flags = inlined ? FRAME_INLINED : 0};
    if (!symbol.length || span_is(symbol, NAME_UNKNOWN)) {
        frame.name = intern_stand_in(profile, module);
        frame.flags |= FRAME_UNNAMED;
        frame.kind = generated ? FRAME_JIT : FRAME_NATIVE;
        span_take_hex(&digits, &frame.address);
    } else if (generated || span_find(module, "/jitted-")) {
        g_autofree char *name = g_strndup(symbol.text, symbol.length);
        perf_map_add_frames(profile, name, script->new_frames);
        return;
    } else {
        frame.signature = intern_span(profile, take_parameters(&symbol));
        frame.name = intern_span(profile, symbol);
        frame.kind = span_find(symbol, "::") ? FRAME_CPP : FRAME_NATIVE;
    }
    if (is_kernel(text))
        frame.kind = FRAME_KERNEL;
    frame_id id = profile_add_frame(profile, &frame);
    g_array_append_val(script->new_frames, id);
}

static bool add_frames(struct script *script, const struct perf_frame *text, GError **error)
{
    g_array_set_size(script->new_frames, 0);
    make_frames(script, text);
    return frame_list_append(script->stack, (frame_id *)script->new_frames->data, script->new_frames->len,
                             error);
}

static bool describe_sample(struct script *script, const struct perf_header *header, GError **error)
{
    event_id event = interner_add(script->event_names, header->event.text, header->event.length);
    if (event >= MAX_EVENTS)
        return fail(error, "there are more events than the limit of %d", MAX_EVENTS);
    if (event == profile_event_count(script->profile))
        add_event(script, header);
    script->sample = (struct sample){.event = event, .labels = thread_labels(script, header)};
    bool counts_time = profile_event(script->profile, event)->measures & MEASURE_BIT(MEASURE_TIME);
    script->sample.values[MEASURE_COUNT] = counts_time || !header->event.length ? 1 : MAX(header->period, 1);
    script->sample.values[MEASURE_TIME] = counts_time ? MAX(header->period, 0) : 0;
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
    struct span kept = {script->kept->str, script->kept->len};
    struct perf_header header = {.payload = kept, .time_ns = -1, .period = -1};
    if (script->doubtful_line && kept.length)
        perf_header_parse(kept, &header);
    struct perf_frame frame;
    struct span text = script->stack->depth ? (struct span){0} : perf_payload_frame(header.payload);
    if (text.length && perf_frame_parse(text, &frame) && !add_frames(script, &frame, error))
        return false;
    if (script->doubtful_line && !script->stack->depth) {
        source_skip_line(script->source, script->doubtful_line);
        return true;
    }
    if (script->doubtful_line && !describe_sample(script, &header, error))
        return false;
    script->sample.stack = frame_list_take_reversed(script->stack, script->profile);
    profile_add_sample(script->profile, &script->sample);
    return true;
}

/* `header` is NULL for a line that only frames can show to be a header. */
static bool open_sample(struct script *script, struct span line, const struct perf_header *header,
                        GError **error)
{
    if (!close_sample(script, error))
        return false;
    script->is_open = true;
    script->saw_header |= header != NULL;
    script->doubtful_line = header ? 0 : source_line_number(script->source);
    struct span kept = header ? header->payload : line;
    g_string_append_len(g_string_truncate(script->kept, 0), kept.text, (gssize)kept.length);
    return !header || describe_sample(script, header, error);
}

/* -F +srcline puts "  FILE:LINE" or "  MODULE[ADDRESS]" under each frame. */
static bool read_source_line(struct script *script, struct span line)
{
    const char *colon = span_last(line, ':');
    if (!script->stack->depth || !span_take_prefix(&line, "  ") || is_blank(line.text[0]))
        return false;
    bool inlined = span_take_suffix(&line, " (inlined)");
    int64_t number;
    if (!colon || colon >= span_end(line) ||
        !span_to_number(span_between(colon + 1, span_end(line)), &number))
        return span_ends(line, "]") && !span_first(line, ' ');
    frame_id *last = &script->stack->frames[script->stack->depth - 1];
    struct frame frame = *profile_frame(script->profile, *last);
    frame.file = number ? intern_span(script->profile, span_between(line.text, colon)) : 0;
    frame.line = (uint32_t)number;
    frame.flags |= inlined ? FRAME_INLINED : 0;
    *last = profile_add_frame(script->profile, &frame);
    return true;
}

static bool read_frame(struct script *script, const struct perf_frame *frame, bool remember, GError **error)
{
    /* -F ip,sym gives stacks with no header at all. */
    if (!script->is_open && !open_sample(script, span_of(""), NULL, error))
        return false;
    if (!add_frames(script, frame, error))
        return false;
    /* These take their meaning from the address too. */
    if (remember && frame->symbol.length && !span_is(frame->symbol, NAME_UNKNOWN))
        memo_add(script->known_frames, (frame_id *)script->new_frames->data, script->new_frames->len);
    return true;
}

static bool read_line(struct script *script, struct span line, GError **error)
{
    struct span key = script->is_open ? perf_after_address(line) : (struct span){0};
    size_t count;
    const frame_id *known = key.length ? memo_find(script->known_frames, key, &count) : NULL;
    if (known)
        return frame_list_append(script->stack, known, count, error);
    if (!span_trim(line).length)
        return close_sample(script, error);

    struct perf_header header;
    bool is_header = line.text[0] != '\t' && perf_header_parse(line, &header);
    if (is_header && span_starts(header.payload, " PERF_RECORD_")) {
        script->lost_records += span_starts(header.payload, " PERF_RECORD_LOST");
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

static bool script_read(struct source *source, const struct import_options *options, struct profile *profile,
                        GError **error)
{
    AUTO(memo) known_frames = memo_create();
    AUTO(memo) known_threads = memo_create();
    AUTO(interner) event_names = interner_create();
    g_autoptr(GArray) new_frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
    g_autofree struct frame_list *stack = frame_list_create();
    g_autoptr(GString) kept = g_string_new(NULL);
    struct script script = {
        .source = source,
        .options = options,
        .profile = profile,
        .known_frames = known_frames,
        .known_threads = known_threads,
        .event_names = event_names,
        .new_frames = new_frames,
        .stack = stack,
        .first_time_ns = -1,
        .kept = kept,
    };
    for (struct span line; source_line(source, &line);) {
        if (!read_line(&script, line, error))
            return fail_at_line(source, error);
    }
    if (script.lost_records)
        notice("%s: perf lost events in %" PRId64 " places while recording", source_name(source),
               script.lost_records);
    return close_sample(&script, error);
}

static bool script_matches(struct span line)
{
    struct perf_header header;
    struct perf_frame frame;
    if (span_starts(line, "# perf version :") || span_starts(line, "# captured on"))
        return true;
    if (perf_header_parse(line, &header) && header.is_certain && header.event.length)
        return true;
    if (!perf_after_address(line).length || !perf_frame_parse(line, &frame))
        return false;
    bool is_padded = line.text[0] == '\t' && span_end(frame.address) == line.text + 17;
    return is_padded || (frame.symbol.length && frame.address.length >= 3 &&
                         (span_starts(frame.module, "/") || span_starts(frame.module, "[")));
}

const struct import_format perf_script_format = {
    .name = "perf script text",
    .matches_line = script_matches,
    .read = script_read,
};
