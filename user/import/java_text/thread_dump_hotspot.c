/* The lines of HotSpot's thread dumps, as its various tools print them. */
#include "import/format.h"
#include "import/java_text/thread_dump_state.h"

/* The first word that names a Thread.State, as in "Id=7 in BLOCKED on" or "state=WAITING"; or nothing. */
static struct span find_state(struct span fields)
{
    static const char *const states[] = {"NEW",     "RUNNABLE",      "BLOCKED",
                                         "WAITING", "TIMED_WAITING", "TERMINATED"};
    while (fields.length) {
        struct span word = span_take_word(&fields);
        span_take_prefix(&word, "state=");
        for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
            if (span_is(word, states[i]))
                return word;
        }
    }
    return fields;
}

/* A log's `user "ann" id=7` has the form of a header, but none of these. */
static bool are_thread_fields(struct span fields)
{
    return span_find(fields, " nid=") || span_find(fields, " tid=") || span_find(fields, " Thread t@") ||
           span_find(fields, " prio=") || find_state(fields).length;
}

/* Programs that list their own threads often print just "NAME", or "NAME" STATE. */
static bool split_plain_header(struct span line, struct span *name, struct span *fields)
{
    const char *quote = span_take_prefix(&line, "\"") ? span_last(line, '"') : NULL;
    if (!quote)
        return false;
    *name = span_between(line.text, quote);
    *fields = span_trim(span_between(quote + 1, span_end(line)));
    return !fields->length || find_state(*fields).length;
}

/* jstack's "NAME" ... nid=ID, VisualVM's "NAME" - Thread t@N, and ThreadMXBean's "NAME" Id=N STATE, which
 * every library that prints it spells a little differently. */
static bool read_quoted_header(struct dump *dump, struct span line)
{
    struct span name, fields;
    if (!(dump_split_header(line, &name, &fields) &&
          (are_thread_fields(fields) || span_starts(fields, " Id="))) &&
        !split_plain_header(line, &name, &fields))
        return false;
    dump_begin_thread(dump, name);
    dump->prefix_length = span_trim_end(span_between(line.text, name.text - 1)).length;
    dump->state = intern_span(dump->profile, find_state(fields));
    if (span_take_through(&fields, " nid="))
        dump_read_tid(dump, fields);
    return true;
}

/* Hadoop's and HBase's Thread N (NAME): */
static bool split_hadoop_header(struct span line, struct span *name)
{
    int64_t number;
    *name = line;
    return span_take_prefix(name, "Thread ") && span_take_number(name, &number) &&
           span_take_prefix(name, " (") && span_take_suffix(name, "):");
}

static bool read_hadoop_header(struct dump *dump, struct span line)
{
    struct span name;
    if (!split_hadoop_header(line, &name))
        return false;
    dump_begin_thread(dump, name);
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
                                          "Blocked count:",
                                          "Waited count:",
                                          "Blocked time:",
                                          "Waited time:",
                                          "Blocked on ",
                                          "Blocked by ",
                                          "Waiting on ",
                                          "Locked synchronizers",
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
                                        "Process Thread Dump",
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
    if (span_take_prefix(&line, "java.lang.Thread.State: ") ||
        (!dump->state && span_take_prefix(&line, "State: ")))
        dump->state = intern_span(dump->profile, span_take_word(&line));
    else if (span_is(line, "Stack:"))
        dump->frames_are_bare = true;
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

/* The line without what a log put before it. That is mostly as long as it was before the header, but a time
 * or a level may vary in width, so a stack's line is rather found by its indentation. syslog writes a tab as
 * #011. */
static struct span without_prefix(const struct dump *dump, struct span whole)
{
    static const char *const starts[] = {"at ", "- ", "java.lang.Thread.State", NULL};
    static const char *const indents[] = {"\t", "#011", "  "};
    /* What stood before the header may have been a log's unfinished line, and no prefix. */
    if (!dump->prefix_length || span_starts_any(span_trim_start(whole), starts))
        return span_trim(whole);
    for (size_t i = 0; i < G_N_ELEMENTS(indents); i++) {
        for (struct span rest = whole; span_take_through(&rest, indents[i]);) {
            rest = span_trim_start(rest);
            /* A prefix may hold padding and a dash itself. */
            bool is_in_prefix =
                span_starts(rest, "- ") && (size_t)(rest.text - whole.text) < dump->prefix_length;
            if (span_starts_any(rest, starts) && !is_in_prefix)
                return span_trim_end(rest);
        }
    }
    return span_trim(span_between(whole.text + MIN(dump->prefix_length, whole.length), span_end(whole)));
}

bool hotspot_dump_read_line(struct dump *dump, struct span whole, GError **error)
{
    struct span line = without_prefix(dump, whole);
    if (read_quoted_header(dump, whole) || read_numbered_header(dump, whole) ||
        read_forced_header(dump, line) || read_hadoop_header(dump, line))
        return true;
    if (!line.length) {
        dump->after_blank = true;
        return true;
    }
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
    struct span name, fields, state = span_trim_start(line);
    if (span_find(line, "Full thread dump ") || split_forced_header(line, &name, &fields) ||
        split_hadoop_header(line, &name) ||
        (span_take_prefix(&state, "java.lang.Thread.State: ") && find_state(state).length))
        return true;
    if (dump_split_header(line, &name, &fields))
        return are_thread_fields(fields);
    if (split_plain_header(line, &name, &fields))
        return fields.length;
    int64_t number;
    return span_take_prefix(&line, "#") && span_take_number(&line, &number) && span_starts(line, " \"");
}
