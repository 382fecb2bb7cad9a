/* The lines of HotSpot's thread dumps, as its various tools print them. */
#include "import/format.h"
#include "import/java_text/thread_dump_state.h"

/* The first word that names a Thread.State, as in "Id=7 in BLOCKED on" or "state=WAITING"; or nothing. */
static struct substring find_state(struct substring fields)
{
    static const char *const states[] = {"NEW",     "RUNNABLE",      "BLOCKED",
                                         "WAITING", "TIMED_WAITING", "TERMINATED"};
    while (fields.length) {
        struct substring word = substring_take_word(&fields);
        substring_take_prefix(&word, "state=");
        for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
            if (substring_is(word, states[i]))
                return word;
        }
    }
    return fields;
}

/* A log's `user "ann" id=7` has the form of a header, but none of these. */
static bool are_thread_fields(struct substring fields)
{
    return substring_find(fields, " nid=") || substring_find(fields, " tid=") ||
           substring_find(fields, " Thread t@") || substring_find(fields, " prio=") ||
           find_state(fields).length;
}

/* Programs that list their own threads often print just "NAME", or "NAME" STATE. */
static bool split_plain_header(struct substring line, struct substring *name, struct substring *fields)
{
    const char *quote = substring_take_prefix(&line, "\"") ? substring_last(line, '"') : NULL;
    if (!quote)
        return false;
    *name = substring_between(line.text, quote);
    *fields = substring_trim(substring_between(quote + 1, substring_end(line)));
    return !fields->length || find_state(*fields).length;
}

/* jstack's "NAME" ... nid=ID, VisualVM's "NAME" - Thread t@N, and ThreadMXBean's "NAME" Id=N STATE, which
 * every library that prints it spells a little differently. */
static bool read_quoted_header(struct dump *dump, struct substring line)
{
    struct substring name, fields;
    if (!(dump_split_header(line, &name, &fields) &&
          (are_thread_fields(fields) || substring_starts(fields, " Id="))) &&
        !split_plain_header(line, &name, &fields))
        return false;
    dump_begin_thread(dump, name);
    dump->prefix_length = substring_trim_end(substring_between(line.text, name.text - 1)).length;
    dump->state = intern_substring(dump->profile, find_state(fields));
    if (substring_take_through(&fields, " nid="))
        dump_read_tid(dump, fields);
    return true;
}

/* Hadoop's and HBase's Thread N (NAME): */
static bool split_hadoop_header(struct substring line, struct substring *name)
{
    int64_t number;
    *name = line;
    return substring_take_prefix(name, "Thread ") && substring_take_number(name, &number) &&
           substring_take_prefix(name, " (") && substring_take_suffix(name, "):");
}

static bool read_hadoop_header(struct dump *dump, struct substring line)
{
    struct substring name;
    if (!split_hadoop_header(line, &name))
        return false;
    dump_begin_thread(dump, name);
    return true;
}

/* jcmd Thread.dump_to_file's #N "NAME" [virtual] [STATE TIME] */
static bool read_numbered_header(struct dump *dump, struct substring line)
{
    int64_t number;
    const char *quote = substring_last(line, '"');
    if (!substring_take_prefix(&line, "#") || !substring_take_number(&line, &number) ||
        !substring_take_prefix(&line, " \"") || quote < line.text)
        return false;
    dump_begin_thread(dump, substring_between(line.text, quote));
    dump->prefix_length = 0;
    dump->frames_are_bare = true;
    line = substring_between(quote + 1, substring_end(line));
    substring_take_prefix(&line, " virtual");
    dump->state = intern_substring(dump->profile, substring_take_word(&line));
    return true;
}

/* jstack -F's Thread ID: (state = STATE) */
static bool split_forced_header(struct substring line, struct substring *tid, struct substring *state)
{
    if (!substring_take_prefix(&line, "Thread "))
        return false;
    *tid = substring_take_field(&line, ':');
    if (!substring_take_prefix(&line, " (state = "))
        return false;
    *state = substring_take_field(&line, ')');
    return true;
}

static bool read_forced_header(struct dump *dump, struct substring line)
{
    struct substring tid, state;
    if (!split_forced_header(line, &tid, &state))
        return false;
    dump_begin_thread(dump, substring_of(""));
    dump_read_tid(dump, tid);
    dump->state = intern_substring(dump->profile, state);
    return true;
}

static bool is_stack_remark(struct substring line)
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
    return substring_starts_any(line, remarks);
}

static bool is_between_threads(struct substring line)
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
    return substring_starts_any(line, parts) ||
           (substring_take_number(&line, &number) &&
            (substring_is(line, ":") || (line.length == 15 && line.text[0] == '-')));
}

static bool begins_report(struct substring line)
{
    return substring_starts(line, "Found one Java-level deadlock") || substring_is(line, "Heap");
}

/* A logged exception has frames too, which are no part of the thread before it. */
static bool begins_exception(struct substring line)
{
    return substring_find(line, "Exception") || substring_find(line, "Error") ||
           substring_find(line, "Throwable") || substring_starts(line, "Caused by");
}

static bool read_within_thread(struct dump *dump, struct substring line, bool *understood, GError **error)
{
    *understood = true;
    if (substring_take_prefix(&line, "java.lang.Thread.State: ") ||
        (!dump->state && substring_take_prefix(&line, "State: ")))
        dump->state = intern_substring(dump->profile, substring_take_word(&line));
    else if (substring_is(line, "Stack:"))
        dump->frames_are_bare = true;
    else if (substring_starts(line, "Mounted virtual thread"))
        dump->carrier_depth = dump->stack->depth;
    else if (substring_is(line, "..."))
        return dump_end_thread_early(dump, MARKER_TRUNCATED, error);
    else if ((substring_find(line, " @bci=") && substring_take_prefix(&line, "- ")) ||
             (!is_stack_remark(line) && (substring_take_prefix(&line, "at ") || dump->frames_are_bare)))
        return dump_read_frame(dump, line, understood, error);
    else if (!is_stack_remark(line))
        *understood = false;
    return true;
}

/* The line without what a log put before it. That is mostly as long as it was before the header, but a time
 * or a level may vary in width, so a stack's line is rather found by its indentation. syslog writes a tab as
 * #011. */
static struct substring without_prefix(const struct dump *dump, struct substring whole)
{
    static const char *const starts[] = {"at ", "- ", "java.lang.Thread.State", NULL};
    static const char *const indents[] = {"\t", "#011", "  "};
    /* What stood before the header may have been a log's unfinished line, and no prefix. */
    if (!dump->prefix_length || substring_starts_any(substring_trim_start(whole), starts))
        return substring_trim(whole);
    for (size_t i = 0; i < G_N_ELEMENTS(indents); i++) {
        for (struct substring rest = whole; substring_take_through(&rest, indents[i]);) {
            rest = substring_trim_start(rest);
            /* A prefix may hold padding and a dash itself. */
            bool is_in_prefix =
                substring_starts(rest, "- ") && (size_t)(rest.text - whole.text) < dump->prefix_length;
            if (substring_starts_any(rest, starts) && !is_in_prefix)
                return substring_trim_end(rest);
        }
    }
    return substring_trim(
        substring_between(whole.text + MIN(dump->prefix_length, whole.length), substring_end(whole)));
}

bool hotspot_dump_read_line(struct dump *dump, struct substring whole, GError **error)
{
    struct substring line = without_prefix(dump, whole);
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
    if (!is_known && !dump->in_report && !substring_find(whole, "Full thread dump"))
        source_skip_line(dump->source, source_line_number(dump->source));
    if (substring_starts(line, "Found ") && !begins_report(line))
        dump->in_report = false;
    return true;
}

bool hotspot_dump_matches(struct substring line)
{
    struct substring name, fields, state = substring_trim_start(line);
    if (substring_find(line, "Full thread dump ") || split_forced_header(line, &name, &fields) ||
        split_hadoop_header(line, &name) ||
        (substring_take_prefix(&state, "java.lang.Thread.State: ") && find_state(state).length))
        return true;
    if (dump_split_header(line, &name, &fields))
        return are_thread_fields(fields);
    if (split_plain_header(line, &name, &fields))
        return fields.length;
    int64_t number;
    return substring_take_prefix(&line, "#") && substring_take_number(&line, &number) &&
           substring_starts(line, " \"");
}
