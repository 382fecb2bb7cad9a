#include "import/thread_dump.h"

#include <inttypes.h>

#include "import/format.h"
#include "import/java_frame.h"
#include "import/memo.h"

struct dump {
    struct source *source;
    struct profile *profile;
    GHashTable *names;
    event_id event;
    struct memo *known_frames;
    bool in_report; /* a part that follows the threads: deadlocks, which repeat stacks, or the heap */
    bool in_javacore;
    uint64_t current_thread; /* which a javacore may list a second time */
    bool next_is_current;

    /* The thread in hand. */
    bool is_open, after_blank, frames_are_bare;
    size_t prefix_length; /* of what a log puts before each line */
    string_id name, tid, state;
    struct frame_list *stack;
    size_t carrier_depth; /* frames that were listed before those of a mounted virtual thread */
};

static bool starts_with_any(struct span line, const char *const *prefixes)
{
    for (; *prefixes; prefixes++) {
        if (span_starts(line, *prefixes))
            return true;
    }
    return false;
}

static void end_thread(struct dump *dump)
{
    struct profile *profile = dump->profile;
    if (dump->is_open && dump->names && dump->tid && dump->name)
        g_hash_table_insert(dump->names, g_strdup(profile_string(profile, dump->tid)),
                            g_strdup(profile_string(profile, dump->name)));
    if (dump->is_open && dump->stack->depth) {
        const struct label labels[] = {
            {profile_intern(profile, LABEL_THREAD), dump->name},
            {profile_intern(profile, LABEL_TID), dump->tid},
            {profile_intern(profile, LABEL_STATE), dump->state},
        };
        size_t depth = dump->stack->depth;
        frame_list_reverse(dump->stack, dump->carrier_depth);
        dump->stack->depth = dump->carrier_depth;
        frame_list_reverse(dump->stack, 0);
        struct sample sample = {
            .event = dump->event,
            .stack = profile_add_stack(profile, dump->stack->frames, depth),
            .labels = profile_add_labels(profile, labels, G_N_ELEMENTS(labels)),
            .values[MEASURE_COUNT] = 1,
        };
        profile_add_sample(profile, &sample);
    }
    dump->is_open = dump->after_blank = dump->frames_are_bare = false;
    dump->name = dump->tid = dump->state = 0;
    dump->stack->depth = dump->carrier_depth = 0;
}

/* The outer frames of the stack in hand are missing, or cannot be told from other text. */
static bool end_thread_early(struct dump *dump, const char *marker, GError **error)
{
    if (dump->stack->depth &&
        !frame_list_add(dump->stack, profile_add_named_frame(dump->profile, marker, FRAME_MARKER), error))
        return false;
    end_thread(dump);
    return true;
}

static void begin_thread(struct dump *dump, struct span name)
{
    end_thread(dump);
    dump->is_open = true;
    dump->in_report = false;
    dump->name = intern_span(dump->profile, name);
}

static void read_tid(struct dump *dump, struct span text)
{
    uint64_t hex = 0;
    int64_t decimal = 0;
    if (span_starts(text, "0x") ? span_take_hex(&text, &hex) : span_take_number(&text, &decimal)) {
        g_autofree char *tid = g_strdup_printf("%" PRIu64, hex + (uint64_t)decimal);
        dump->tid = profile_intern(dump->profile, tid);
    }
}

static bool read_frame(struct dump *dump, struct span text, bool *understood, GError **error)
{
    size_t count;
    const frame_id *known = memo_find(dump->known_frames, text, &count);
    frame_id frame = known ? *known : 0;
    *understood = known || java_frame_parse(dump->profile, text, &frame);
    if (!known && *understood)
        memo_add(dump->known_frames, &frame, 1);
    return !*understood || frame_list_add(dump->stack, frame, error);
}

/* Names hold unescaped quotes, so one ends at the first quote that a known field follows. */
static bool split_header(struct span line, struct span *name, struct span *fields)
{
    static const char *const first_fields[] = {
        " #",    " daemon ",     " prio=",       " os_prio=", " tid=", " nid=", " Id=",
        " cpu=", " - Thread t@", " J9VMThread:", " (TID:",    " TID:", NULL};
    if (!span_take_through(&line, "\""))
        return false;
    for (*fields = line; span_take_through(fields, "\"");) {
        if (starts_with_any(*fields, first_fields)) {
            *name = span_between(line.text, fields->text - 1);
            return true;
        }
    }
    return false;
}

/* jstack's "NAME" ... nid=ID, and ThreadMXBean's "NAME" Id=N STATE */
static bool read_hotspot_header(struct dump *dump, struct span line)
{
    struct span name, fields;
    if (!split_header(line, &name, &fields) || !(span_first(fields, '=') || span_first(fields, '@')))
        return false;
    begin_thread(dump, name);
    dump->prefix_length = span_trim_end(span_between(line.text, name.text - 1)).length;
    if (span_take_through(&fields, " nid=")) {
        read_tid(dump, fields);
    } else if (span_take_through(&fields, " Id=")) {
        span_take_word(&fields);
        struct span state = span_take_word(&fields);
        dump->state = intern_span(dump->profile, span_is(state, "in") ? span_take_word(&fields) : state);
    }
    return true;
}

/* jcmd Thread.dump_to_file's #N "NAME" [virtual] [STATE TIME] */
static bool read_numbered_header(struct dump *dump, struct span line)
{
    int64_t number;
    const char *quote = span_last(line, '"');
    if (!span_take_prefix(&line, "#") || !span_take_number(&line, &number) ||
        !span_take_prefix(&line, " \"") || quote < line.text)
        return false;
    begin_thread(dump, span_between(line.text, quote));
    dump->prefix_length = 0;
    dump->frames_are_bare = true;
    line = span_between(quote + 1, span_end(line));
    span_take_prefix(&line, " virtual");
    dump->state = intern_span(dump->profile, span_take_word(&line));
    return true;
}

static bool is_stack_remark(struct span line)
{
    static const char *const remarks[] = {"- ",
                                          "-\t",
                                          "Locked ownable",
                                          "Number of locked",
                                          "No compile task",
                                          "Compiling:",
                                          "Carrying virtual",
                                          "<no stack",
                                          NULL};
    return starts_with_any(line, remarks);
}

static bool is_between_threads(struct span line)
{
    static const char *const parts[] = {"Full thread dump",
                                        "Threads class SMR",
                                        "_java_thread_list",
                                        "_to_delete_list",
                                        "0x",
                                        "}",
                                        "JNI global",
                                        NULL};
    int64_t number;
    /* jstack begins with the date and time, and jcmd with the PID. */
    return starts_with_any(line, parts) ||
           (span_take_number(&line, &number) &&
            (span_is(line, ":") || (line.length == 15 && line.text[0] == '-')));
}

static bool begins_report(struct span line)
{
    return span_starts(line, "Found one Java-level deadlock") || span_is(line, "Heap");
}

/* A logged exception has frames too, which are no part of the thread before it. */
static bool begins_exception(struct span line)
{
    return span_find(line, "Exception") || span_find(line, "Error") || span_find(line, "Throwable") ||
           span_starts(line, "Caused by");
}

static bool read_within_thread(struct dump *dump, struct span line, bool *understood, GError **error)
{
    *understood = true;
    if (span_take_prefix(&line, "java.lang.Thread.State: "))
        dump->state = intern_span(dump->profile, span_take_word(&line));
    else if (span_starts(line, "Mounted virtual thread"))
        dump->carrier_depth = dump->stack->depth;
    else if (span_is(line, "..."))
        return end_thread_early(dump, MARKER_TRUNCATED, error);
    else if (is_stack_remark(line))
        return true;
    else if (span_take_prefix(&line, "at ") || dump->frames_are_bare)
        return read_frame(dump, line, understood, error);
    else
        *understood = false;
    return true;
}

static bool read_hotspot_line(struct dump *dump, struct span whole, GError **error)
{
    size_t prefix_length = MIN(dump->prefix_length, whole.length);
    struct span line = span_trim(span_between(whole.text + prefix_length, span_end(whole)));
    if (!line.length) {
        dump->after_blank = true;
        return true;
    }
    if (read_hotspot_header(dump, whole) || read_numbered_header(dump, whole))
        return true;
    bool understood = false;
    if (dump->is_open && !read_within_thread(dump, line, &understood, error))
        return false;
    if (understood) {
        dump->after_blank = false;
        return true;
    }
    bool is_known = is_between_threads(line) || begins_report(line);
    if (is_known || dump->after_blank || line.text[0] == '"')
        end_thread(dump);
    else if (begins_exception(line) && !end_thread_early(dump, MARKER_INCOMPLETE, error))
        return false;
    dump->in_report |= begins_report(line);
    if (!is_known && !dump->in_report && !span_find(whole, "Full thread dump"))
        source_skip_line(dump->source, source_line_number(dump->source));
    if (span_starts(line, "Found ") && !begins_report(line))
        dump->in_report = false;
    return true;
}

static string_id javacore_state(struct profile *profile, struct span letters)
{
    static const char *const states[][2] = {{"R", "RUNNABLE"},  {"B", "BLOCKED"}, {"CW", "WAITING"},
                                            {"MW", "BLOCKED"},  {"P", "WAITING"}, {"S", "SUSPENDED"},
                                            {"Z", "TERMINATED"}};
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
        if (span_is(letters, states[i][0]))
            return profile_intern(profile, states[i][1]);
    }
    return intern_span(profile, letters);
}

static void read_javacore_header(struct dump *dump, struct span line)
{
    struct span name, fields;
    end_thread(dump);
    if (!split_header(line, &name, &fields))
        return;
    uint64_t address = 0;
    if (span_take_through(&fields, ":") && span_take_hex(&fields, &address) &&
        address == dump->current_thread)
        return;
    if (dump->next_is_current)
        dump->current_thread = address;
    dump->next_is_current = false;
    begin_thread(dump, name);
    if (span_take_through(&fields, "state:"))
        dump->state = javacore_state(dump->profile, span_take_field(&fields, ','));
    if (span_take_through(&fields, "native ID:"))
        read_tid(dump, fields);
}

/* Each line of a javacore begins with a tag such as 3XMTHREADINFO. */
static bool is_javacore_tag(struct span word)
{
    if (word.length < 5 || !g_ascii_isdigit(word.text[0]))
        return span_is(word, "NULL");
    return g_ascii_isupper(word.text[1]) && g_ascii_isupper(word.text[2]) && g_ascii_isupper(word.text[3]);
}

static bool read_javacore_line(struct dump *dump, struct span tag, struct span rest, GError **error)
{
    bool understood = true;
    dump->in_javacore = true;
    if (span_is(tag, "3XMTHREADINFO")) {
        read_javacore_header(dump, rest);
    } else if (span_is(tag, "3XMTHREADINFO1") && span_take_through(&rest, "native thread ID:")) {
        read_tid(dump, rest);
    } else if (span_is(tag, "4XESTACKTRACE") && dump->is_open && span_take_through(&rest, "at ")) {
        if (!read_frame(dump, rest, &understood, error))
            return false;
    } else if (tag.text[0] == '0' || tag.text[0] == '1') {
        end_thread(dump);
        dump->next_is_current = span_is(tag, "1XMCURTHDINFO");
        if (tag.text[0] == '0' || dump->next_is_current)
            dump->current_thread = UINT64_MAX;
    }
    if (!understood)
        source_skip_line(dump->source, source_line_number(dump->source));
    return true;
}

static bool read_line(struct dump *dump, struct span line, GError **error)
{
    struct span rest = line, tag = span_take_word(&rest), name, fields;
    if (is_javacore_tag(tag))
        return read_javacore_line(dump, tag, rest, error);
    if (dump->in_javacore && !split_header(line, &name, &fields)) {
        if (tag.length)
            source_skip_line(dump->source, source_line_number(dump->source));
        return true;
    }
    dump->in_javacore = false;
    return read_hotspot_line(dump, line, error);
}

bool thread_dump_read(struct source *source, struct profile *profile, GHashTable *names, GError **error)
{
    AUTO(memo) known_frames = memo_create();
    g_autofree struct frame_list *stack = frame_list_create();
    struct event event = event_describe(EVENT_THREADS);
    struct dump dump = {
        .source = source,
        .profile = profile,
        .names = names,
        .event = profile_add_event(profile, &event),
        .known_frames = known_frames,
        .current_thread = UINT64_MAX,
        .stack = stack,
    };
    for (struct span line; source_line(source, &line);) {
        if (!read_line(&dump, line, error))
            return fail_at_line(source, error);
    }
    end_thread(&dump);
    return true;
}

static bool dump_read(struct source *source, G_GNUC_UNUSED const struct import_options *options,
                      struct profile *profile, GError **error)
{
    return thread_dump_read(source, profile, NULL, error);
}

static bool dump_matches(struct span line)
{
    struct span name, fields, rest = line, tag = span_take_word(&rest);
    if (span_is(tag, "0SECTION") || span_is(tag, "3XMTHREADINFO") || span_find(line, "Full thread dump "))
        return true;
    if (split_header(line, &name, &fields))
        return span_find(fields, " nid=") || span_find(fields, " Id=") || span_find(fields, " t@");
    int64_t number;
    return span_take_prefix(&line, "#") && span_take_number(&line, &number) && span_starts(line, " \"");
}

const struct import_format thread_dump_format = {
    .name = "a thread dump",
    .matches_line = dump_matches,
    .read = dump_read,
};
