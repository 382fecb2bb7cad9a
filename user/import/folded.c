/* Folded text: "outermost;...;innermost VALUE". */
#include "base/clock.h"
#include "base/notice.h"
#include "import/format.h"
#include "import/memo.h"

enum {
    MAX_DECIMALS = 6
};

enum comma_role {
    COMMA_UNKNOWN,
    COMMA_DECIMAL,
    COMMA_THOUSANDS,
};

struct folded {
    struct profile *profile;
    event_id event;
    bool two_columns;
    enum comma_role comma;
    struct memo *known_frames;
    struct frame_list *stack;
};

struct value {
    int64_t whole;
    int64_t billionths;
};

/* What a word shows of the meaning of commas in its file: "1,234" shows nothing. */
static enum comma_role comma_role_in(struct span word)
{
    const char *first = span_first(word, ','), *last = span_last(word, ','), *point = span_last(word, '.');
    if (!first)
        return COMMA_UNKNOWN;
    if (point)
        return point > last ? COMMA_THOUSANDS : COMMA_DECIMAL;
    if (first != last)
        return COMMA_THOUSANDS;
    bool could_group = span_end(word) - last == 4 && first - word.text <= 3 && word.text[0] != '0';
    return could_group ? COMMA_UNKNOWN : COMMA_DECIMAL;
}

static bool parse_value(struct span word, enum comma_role comma, struct value *value)
{
    bool comma_is_decimal = comma == COMMA_DECIMAL && span_first(word, ',');
    *value = (struct value){0};
    if (!span_take_number(&word, &value->whole))
        return false;
    while (span_take_prefix(&word, comma_is_decimal ? "." : ",")) {
        const char *start = word.text;
        int64_t group;
        if (!span_take_number(&word, &group) || word.text - start != 3)
            return false;
        value->whole = add_saturating(multiply_saturating(value->whole, 1000), group);
    }
    if (span_take_prefix(&word, comma_is_decimal ? "," : "."))
        value->billionths = span_take_billionths(&word);
    return word.length == 0;
}

/* Takes the last word if it is a number and something precedes it. */
static bool take_number_word(struct span *line, struct span *word)
{
    struct span rest = *line;
    struct value value;
    *word = span_take_last_word(&rest);
    rest = span_trim_end(rest);
    if (!rest.length || !parse_value(*word, comma_role_in(*word), &value))
        return false;
    *line = rest;
    return true;
}

static bool is_comment(struct span line)
{
    return !line.length || span_starts(line, "# ") || span_starts(line, "// ") ||
           (line.text[0] == '#' && !span_first(line, ';'));
}

/* A title or a total may end in a number too: "CPU profile of 3 May 2026", "Total samples: 312". A stack of
 * one frame is a process's name, which is short, or a function's, which is one word or has punctuation. */
static bool is_prose(struct span stack)
{
    enum {
        LONGEST_PROCESS_NAME = 15
    };
    if (span_first(stack, ';'))
        return false;
    return span_ends(stack, ":") ||
           (stack.length > LONGEST_PROCESS_NAME && span_first(stack, ' ') && !span_first(stack, '(') &&
            !span_first(stack, '[') && !span_find(stack, "::"));
}

struct survey {
    size_t lines, with_value, with_two_values, like_stacks;
    enum comma_role comma;
};

static struct survey survey_lines(struct span head)
{
    struct survey survey = {0};
    while (head.length) {
        struct span line = span_trim(span_take_field(&head, '\n')), word;
        if (is_comment(line))
            continue;
        survey.lines++;
        if (!take_number_word(&line, &word) || span_first(line, '\0') || is_prose(line))
            continue;
        survey.with_value++;
        if (survey.comma == COMMA_UNKNOWN)
            survey.comma = comma_role_in(word);
        survey.with_two_values += take_number_word(&line, &word);
        const char *separator = span_first(line, ';');
        survey.like_stacks +=
            separator ? separator + 1 < span_end(line) && separator[1] != ' ' : !span_first(line, ' ');
    }
    return survey;
}

/* Many a log has lines that end in a number; few have frames before it. */
static bool folded_matches(struct span head)
{
    struct survey survey = survey_lines(head);
    return survey.like_stacks && survey.like_stacks * 2 >= survey.with_value &&
           survey.like_stacks * 20 >= survey.lines;
}

static frame_id make_frame(struct profile *profile, struct span name)
{
    static const struct {
        const char *suffix;
        enum frame_kind kind;
        enum frame_flag flags;
    } suffixes[] = {
        {"_[k]", FRAME_KERNEL, 0},      {"_[j]", FRAME_COMPILED, 0}, {"_[i]", FRAME_COMPILED, FRAME_INLINED},
        {"_[0]", FRAME_INTERPRETED, 0}, {"_[1]", FRAME_COMPILED, 0}, {"_[w]", FRAME_NATIVE, 0},
    };
    static const char *const markers[] = {MARKER_INCOMPLETE, MARKER_TRUNCATED, MARKER_LOST, MARKER_WAKER,
                                          "-"};
    struct frame frame = {.kind = span_find(name, "::") ? FRAME_CPP : FRAME_NATIVE};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        if (name.length > strlen(suffixes[i].suffix) && span_take_suffix(&name, suffixes[i].suffix)) {
            frame = (struct frame){.kind = suffixes[i].kind, .flags = suffixes[i].flags};
            break;
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(markers); i++) {
        if (span_is(name, markers[i]))
            frame.kind = FRAME_MARKER;
    }
    frame.name = intern_span(profile, name);
    return profile_add_frame(profile, &frame);
}

static bool read_stack(struct folded *folded, struct span text, stack_id *stack, GError **error)
{
    folded->stack->depth = 0;
    while (text.length) {
        struct span name = span_take_field(&text, ';');
        if (!name.length)
            continue;
        size_t count;
        const frame_id *known = memo_find(folded->known_frames, name, &count);
        frame_id frame = known ? *known : make_frame(folded->profile, name);
        if (!known)
            memo_add(folded->known_frames, &frame, 1);
        if (!frame_list_add(folded->stack, frame, error))
            return false;
    }
    *stack = profile_add_stack(folded->profile, folded->stack->frames, folded->stack->depth);
    return true;
}

/* The value in the event's unit. A count gains decimals as the file turns out to need them. */
static bool scale_value(struct folded *folded, struct value value, int64_t *scaled)
{
    struct event *event = profile_edit_event(folded->profile, folded->event);
    int64_t factor = event->default_measure == MEASURE_TIME ? NS_PER_US : 1;
    for (unsigned i = 0; i < event->count_decimals; i++)
        factor *= 10;
    while (event->default_measure == MEASURE_COUNT && event->count_decimals < MAX_DECIMALS &&
           value.billionths * factor % NS_PER_S) {
        profile_scale(folded->profile, folded->event, MEASURE_COUNT, 10);
        event->count_decimals++;
        factor *= 10;
    }
    *scaled = add_saturating(multiply_saturating(value.whole, factor),
                             (value.billionths * factor + NS_PER_S / 2) / NS_PER_S);
    return *scaled != INT64_MAX;
}

static bool read_line(struct folded *folded, struct source *source, struct span line, GError **error)
{
    struct span word, before;
    struct value value;
    if (!take_number_word(&line, &word) || (folded->two_columns && !take_number_word(&line, &before)) ||
        is_prose(line)) {
        source_skip_line(source, source_line_number(source));
        return true;
    }
    if (folded->comma == COMMA_UNKNOWN)
        folded->comma = comma_role_in(word);
    if ((folded->comma == COMMA_UNKNOWN && span_first(word, ',')) ||
        !parse_value(word, folded->comma, &value))
        return fail(error, "the comma in %.*s may mark decimals or thousands; write a point, or nothing",
                    (int)word.length, word.text);
    struct sample sample = {.event = folded->event};
    enum measure measure = profile_event(folded->profile, folded->event)->default_measure;
    if (!scale_value(folded, value, &sample.values[measure]))
        return fail(error, "the value %.*s is too large", (int)word.length, word.text);
    if (sample.values[measure] == 0)
        return true;
    if (!read_stack(folded, line, &sample.stack, error))
        return false;
    profile_add_sample(folded->profile, &sample);
    return true;
}

static bool folded_read(struct source *source, const struct import_options *options, struct profile *profile,
                        GError **error)
{
    struct span head = source_peek(source, IMPORT_HEAD_BYTES), line;
    const char *last_newline = head.length >= IMPORT_HEAD_BYTES ? span_last(head, '\n') : NULL;
    struct survey survey = survey_lines(last_newline ? span_between(head.text, last_newline) : head);
    struct event event = event_describe(options->event ? options->event : "cpu");
    event.measures = MEASURE_BIT(event.default_measure);

    AUTO(memo) known_frames = memo_create();
    g_autofree struct frame_list *stack = frame_list_create();
    struct folded folded = {
        .profile = profile,
        .event = profile_add_event(profile, &event),
        /* A name may end in a number too, but not every name. */
        .two_columns = survey.with_value && survey.with_two_values == survey.with_value,
        .comma = survey.comma,
        .known_frames = known_frames,
        .stack = stack,
    };
    if (folded.two_columns)
        notice("%s: each line has two values, as in a difference; the second is used", source_name(source));
    while (source_line(source, &line)) {
        line = span_trim(line);
        if (!is_comment(line) && !read_line(&folded, source, line, error))
            return fail_at_line(source, error);
    }
    return true;
}

const struct import_format folded_format = {
    .name = "folded text",
    .matches_text = folded_matches,
    .read = folded_read,
};
