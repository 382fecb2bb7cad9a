#include "import/folded/folded.h"

#include "base/clock.h"
#include "base/notice.h"
#include "import/folded/line.h"
#include "import/format.h"
#include "import/samples/memo.h"

enum {
    MAX_DECIMALS = 6,
    MAX_TITLE_LINES = 3,
};

struct folded {
    struct profile *profile;
    event_id event;
    bool two_columns;
    enum comma_role comma;
    struct memo *known_frames;
    struct frame_list *stack;
};

/* Of the lines that are no comments. */
struct survey {
    size_t lines, title_lines, with_two_values, with_zero;
    size_t shaped[FOLDED_FRAMES + 1];
    enum comma_role comma;
};

static size_t at_least(const struct survey *survey, enum folded_shape least)
{
    size_t count = 0;
    for (enum folded_shape shape = least; shape <= FOLDED_FRAMES; shape++)
        count += survey->shaped[shape];
    return count;
}

static struct survey survey_lines(struct substring head)
{
    struct survey survey = {0};
    substring_take_prefix(&head, "\xef\xbb\xbf");
    while (head.length) {
        struct substring line = substring_trim(substring_take_field(&head, '\n')), word;
        if (!line.length && survey.lines <= MAX_TITLE_LINES && !at_least(&survey, FOLDED_WORD))
            survey.title_lines = survey.lines - survey.shaped[FOLDED_PHRASE];
        if (folded_is_comment(line))
            continue;
        survey.lines++;
        enum folded_shape shape = folded_shape_of(line);
        if (!folded_take_value(&line, &word))
            continue;
        if (survey.comma == COMMA_UNKNOWN && !folded_is_prose(line))
            survey.comma = folded_comma_role(word);
        bool is_zero = substring_is(word, "0"), has_two = folded_take_value(&line, &word);
        if (shape == FOLDED_DOUBTFUL && folded_is_prose(line))
            continue;
        survey.shaped[shape]++;
        survey.with_two_values += has_two;
        survey.with_zero += is_zero && (!has_two || substring_is(word, "0"));
    }
    return survey;
}

static bool all_lines_fit(const struct survey *survey)
{
    return at_least(survey, FOLDED_PHRASE) + survey->title_lines == survey->lines;
}

bool folded_is_certain(struct substring head)
{
    struct survey survey = survey_lines(head);
    return at_least(&survey, FOLDED_GUARDED) && all_lines_fit(&survey);
}

/* A name may end in a number too, but not every name. */
static bool has_two_columns(const struct survey *survey)
{
    return survey->with_two_values && survey->with_two_values == at_least(survey, FOLDED_DOUBTFUL);
}

bool folded_is_read_back(struct substring head, bool is_difference)
{
    AUTO(source) source = source_over("", head.text, head.length);
    struct survey survey = survey_lines(format_peek_lines(source));
    return has_two_columns(&survey) == is_difference && format_detect(source, NULL) == &folded_format &&
           source_offset(source) == 0;
}

/* Many a log has lines that end in a number; few have frames before it. Where no stack has two frames, a
 * table of counters looks much the same, but it has other lines too, or zeros, which no profiler prints.
 * Stacks that begin with a date could be a log's lines, so nearly all the others must have a value too. */
static bool folded_matches(struct substring head)
{
    struct survey survey = survey_lines(head);
    size_t stacks = survey.shaped[FOLDED_FRAMES], like_stacks = at_least(&survey, FOLDED_WORD);
    if (!like_stacks || like_stacks * 2 < at_least(&survey, FOLDED_DOUBTFUL))
        return false;
    if (survey.shaped[FOLDED_DATED] &&
        (at_least(&survey, FOLDED_DOUBTFUL) + survey.title_lines) * 10 >= survey.lines * 9)
        return true;
    if (stacks)
        return stacks * 20 >= survey.lines || like_stacks * 10 >= survey.lines * 9;
    return all_lines_fit(&survey) && (survey.with_zero < 2 || survey.with_zero * 10 < survey.lines);
}

static frame_id make_frame(struct profile *profile, struct substring name)
{
    static const struct {
        const char *suffix;
        enum frame_kind kind;
        enum frame_flag flags;
    } suffixes[] = {
        {"_[k]", FRAME_KERNEL, 0},      {"_[j]", FRAME_COMPILED, 0}, {"_[i]", FRAME_COMPILED, FRAME_INLINED},
        {"_[0]", FRAME_INTERPRETED, 0}, {"_[1]", FRAME_COMPILED, 0}, {"_[w]", FRAME_NATIVE, 0},
    };
    static const char *const markers[] = {MARKER_INCOMPLETE,  MARKER_TRUNCATED, MARKER_LOST,
                                          MARKER_NOT_SAMPLED, MARKER_WAKER,     "-"};
    struct frame frame = {.kind = substring_find(name, "::") ? FRAME_CPP : FRAME_NATIVE};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        if (name.length > strlen(suffixes[i].suffix) && substring_take_suffix(&name, suffixes[i].suffix)) {
            frame = (struct frame){.kind = suffixes[i].kind, .flags = suffixes[i].flags};
            break;
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(markers); i++) {
        if (substring_is(name, markers[i]))
            frame.kind = FRAME_MARKER;
    }
    frame.name = intern_substring(profile, name);
    return profile_add_frame(profile, &frame);
}

static bool read_stack(struct folded *folded, struct substring text, stack_id *stack, GError **error)
{
    folded->stack->depth = 0;
    while (text.length) {
        struct substring name = substring_take_field(&text, ';');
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
static bool scale_value(struct folded *folded, struct folded_value value, int64_t *scaled)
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

static bool read_line(struct folded *folded, struct source *source, struct substring line, GError **error)
{
    struct substring word, before;
    struct folded_value value;
    if (!folded_take_value(&line, &word) || (folded->two_columns && !folded_take_value(&line, &before)) ||
        folded_is_prose(line)) {
        source_skip_line(source, source_line_number(source));
        return true;
    }
    if (folded->comma == COMMA_UNKNOWN)
        folded->comma = folded_comma_role(word);
    if ((folded->comma == COMMA_UNKNOWN && substring_first(word, ',')) ||
        !folded_parse_value(word, folded->comma, &value))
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
    struct survey survey = survey_lines(format_peek_lines(source));
    struct event event = event_describe(options->event ? options->event : "cpu");
    event.measures = MEASURE_BIT(event.default_measure);

    AUTO(memo) known_frames = memo_create();
    g_autofree struct frame_list *stack = frame_list_create();
    struct folded folded = {
        .profile = profile,
        .event = profile_add_event(profile, &event),
        .two_columns = has_two_columns(&survey),
        .comma = survey.comma,
        .known_frames = known_frames,
        .stack = stack,
    };
    if (folded.two_columns)
        notice("%s: each line has two values, as in a difference; the second is used", source_name(source));
    for (struct substring line; source_line(source, &line);) {
        line = substring_trim(line);
        if (!folded_is_comment(line) && !read_line(&folded, source, line, error))
            return fail_at_line(source, error);
    }
    return true;
}

const struct import_format folded_format = {
    .name = "folded text",
    .matches_text = folded_matches,
    .read = folded_read,
};
