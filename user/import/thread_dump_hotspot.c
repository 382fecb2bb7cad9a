/* The lines of HotSpot's thread dumps, as its various tools print them. */
#include "import/format.h"
#include "import/thread_dump_state.h"

/* jstack's "NAME" ... nid=ID, and ThreadMXBean's "NAME" Id=N STATE */
static bool read_hotspot_header(struct dump *dump, struct span line)
{
    struct span name, fields;
    if (!dump_split_header(line, &name, &fields) || !(span_first(fields, '=') || span_first(fields, '@')))
        return false;
    dump_begin_thread(dump, name);
    dump->prefix_length = span_trim_end(span_between(line.text, name.text - 1)).length;
    if (span_take_through(&fields, " nid=")) {
        dump_read_tid(dump, fields);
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
    dump_begin_thread(dump, span_between(line.text, quote));
    dump->prefix_length = 0;
    dump->frames_are_bare = true;
    line = span_between(quote + 1, span_end(line));
    span_take_prefix(&line, " virtual");
    dump->state = intern_span(dump->profile, span_take_word(&line));
    return true;
}

/* jstack -F's Thread ID: (state = STATE) */
static bool split_forced_header(struct span line, struct span *tid, struct span *state)
{
    if (!span_take_prefix(&line, "Thread "))
        return false;
    *tid = span_take_field(&line, ':');
    if (!span_take_prefix(&line, " (state = "))
        return false;
    *state = span_take_field(&line, ')');
    return true;
}

static bool read_forced_header(struct dump *dump, struct span line)
{
    struct span tid, state;
    if (!split_forced_header(line, &tid, &state))
        return false;
    dump_begin_thread(dump, span_of(""));
    dump_read_tid(dump, tid);
    dump->state = intern_span(dump->profile, state);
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
                                          "JavaThread state",
                                          "<no stack",
                                          NULL};
    return span_starts_any(line, remarks);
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
    return span_starts_any(line, parts) ||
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
        return dump_end_thread_early(dump, MARKER_TRUNCATED, error);
    else if ((span_find(line, " @bci=") && span_take_prefix(&line, "- ")) ||
             (!is_stack_remark(line) && (span_take_prefix(&line, "at ") || dump->frames_are_bare)))
        return dump_read_frame(dump, line, understood, error);
    else if (!is_stack_remark(line))
        *understood = false;
    return true;
}

bool hotspot_dump_read_line(struct dump *dump, struct span whole, GError **error)
{
    /* What stood before the header may have been a log's unfinished line, and no prefix. */
    static const char *const unprefixed[] = {"at ", "- ", "java.lang.Thread.State", NULL};
    size_t prefix_length =
        span_starts_any(span_trim_start(whole), unprefixed) ? 0 : MIN(dump->prefix_length, whole.length);
    struct span line = span_trim(span_between(whole.text + prefix_length, span_end(whole)));
    if (!line.length) {
        dump->after_blank = true;
        return true;
    }
    if (read_hotspot_header(dump, whole) || read_numbered_header(dump, whole) ||
        read_forced_header(dump, line))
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
        dump_end_thread(dump);
    else if (begins_exception(line) && !dump_end_thread_early(dump, MARKER_INCOMPLETE, error))
        return false;
    dump->in_report |= begins_report(line);
    if (!is_known && !dump->in_report && !span_find(whole, "Full thread dump"))
        source_skip_line(dump->source, source_line_number(dump->source));
    if (span_starts(line, "Found ") && !begins_report(line))
        dump->in_report = false;
    return true;
}

bool hotspot_dump_matches(struct span line)
{
    struct span name, fields;
    if (span_find(line, "Full thread dump ") || split_forced_header(line, &name, &fields))
        return true;
    if (dump_split_header(line, &name, &fields))
        return span_find(fields, " nid=") || span_find(fields, " Id=") || span_find(fields, " t@");
    int64_t number;
    return span_take_prefix(&line, "#") && span_take_number(&line, &number) && span_starts(line, " \"");
}
