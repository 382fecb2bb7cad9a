#include "import/collapse/names.h"

#include "import/perf/line.h"

static const char *skip_digits(const char *at, const char *end)
{
    while (at < end && g_ascii_isdigit(*at))
        at++;
    return at;
}

/* The command has two characters or more, and ends at the first number that stands alone. */
static bool parse_thread(struct span line, struct collapse_header *header)
{
    const char *end = span_end(line);
    for (const char *at = line.text + 2; at < end; at++) {
        if (!is_blank(*at))
            continue;
        const char *first = span_trim_start(span_between(at, end)).text, *slash = skip_digits(first, end);
        const char *second = slash;
        while (second < end && *second == '/')
            second++;
        const char *after = skip_digits(second, end);
        if (slash > first && after < end && is_blank(*after)) {
            header->thread = span_between(line.text, after);
            header->command = span_between(line.text, at);
            header->pid = span_between(first, slash);
            header->tid = span_between(second, after);
            return true;
        }
        at = first - 1;
    }
    return false;
}

static void parse_event(struct span line, struct collapse_header *header)
{
    struct span event = span_take_last_word(&line);
    struct span before = span_trim_end(line), period = before;
    while (before.length && g_ascii_isdigit(before.text[before.length - 1]))
        before.length--;
    if (event.length < 2 || !span_take_suffix(&event, ":") || !span_ends(span_trim_end(before), ":"))
        return;
    header->event = event;
    if (!span_to_number(span_between(span_end(before), span_end(period)), &header->period) || !header->period)
        header->period = 1;
}

bool collapse_parse_header(struct span line, struct collapse_header *header)
{
    *header = (struct collapse_header){.period = 1};
    if (line.length < 3 || is_blank(line.text[0]) || !parse_thread(line, header))
        return false;
    if (!header->tid.length || span_is(header->tid, "0")) {
        header->tid = header->pid;
        header->pid = span_of("?");
    }
    parse_event(line, header);
    /* The script would make a sample of a title such as "Run 3 of today". */
    struct perf_header strict;
    return header->event.length || (perf_header_parse(line, &strict) && strict.ids.length);
}

static void append_span(GString *out, struct span text)
{
    g_string_append_len(out, text.text, (gssize)text.length);
}

void collapse_append_root(GString *out, const struct collapse_header *header,
                          const struct collapse_options *options)
{
    for (size_t i = 0; i < header->command.length; i++)
        g_string_append_c(out, header->command.text[i] == ' ' ? '_' : header->command.text[i]);
    if (options->pid || options->tid)
        append_span(g_string_append_c(out, '-'), header->pid);
    if (options->tid)
        append_span(g_string_append_c(out, '/'), header->tid);
}

static bool is_word_character(char character)
{
    return g_ascii_isalnum(character) || character == '_';
}

/* The module runs from the last " (" to the last ")", and the symbol has at least one character. */
static bool parse_frame(struct span line, struct perf_frame *frame)
{
    line = span_trim_start(line);
    const char *close = span_last(line, ')'), *open = close;
    while (open && (open = span_last(span_between(line.text, open), '(')) && open > line.text &&
           open[-1] != ' ')
        continue;
    if (!open || open - line.text < 3 || !is_word_character(line.text[0]))
        return false;
    const char *at = line.text, *last = open - 2;
    while (at < last && is_word_character(*at))
        at++;
    frame->address = span_between(line.text, at);
    while (at < last && is_blank(*at))
        at++;
    frame->symbol = perf_symbol_without_offset(span_between(at, last + 1));
    frame->module = span_between(open + 1, close);
    return true;
}

static struct span without_parameters(struct span name)
{
    struct span rest = name;
    bool is_go_method = span_take_through(&rest, ".(") && span_find(rest, ").");
    for (rest = name; !is_go_method && span_take_through(&rest, "(");) {
        if (!span_starts(rest, "anonymous namespace)"))
            return span_between(name.text, rest.text - 1);
    }
    return name;
}

static bool is_perf_map(struct span module)
{
    int64_t pid;
    return span_take_through(&module, "/tmp/perf-") && span_take_number(&module, &pid) &&
           span_starts(module, ".map");
}

static const char *suffix_of(struct span name, struct span module, bool inlined,
                             const struct collapse_options *options)
{
    if (inlined)
        return span_find(name, "_[i]") ? "" : "_[i]";
    if (options->kernel && (span_starts(module, "[") || span_ends(module, "vmlinux")) &&
        !span_find(module, "unknown"))
        return "_[k]";
    return options->jit && is_perf_map(module) && !span_find(name, "_[j]") ? "_[j]" : "";
}

static void append_stand_in(GString *out, const struct perf_frame *frame, bool with_address)
{
    const char *slash = span_last(frame->module, '/');
    struct span file = slash ? span_between(slash + 1, span_end(frame->module)) : frame->module;
    append_span(g_string_append_c(out, '['), span_is(frame->module, "[unknown]") ? span_of("unknown") : file);
    if (with_address) {
        append_span(g_string_append(out, " <"), frame->address);
        g_string_append_c(out, '>');
    }
    g_string_append_c(out, ']');
}

/* Tidies, in place, the name that begins at `start`. */
static void tidy_name(GString *out, size_t start, bool in_java)
{
    struct span name = without_parameters((struct span){out->str + start, out->len - start});
    size_t length = start;
    for (size_t i = 0; i < name.length; i++) {
        if (name.text[i] != '"' && name.text[i] != '\'')
            out->str[length++] = (char)(name.text[i] == ';' ? ':' : name.text[i]);
    }
    g_string_truncate(out, length);
    if (in_java && out->str[start] == 'L' && memchr(out->str + start, '/', length - start))
        g_string_erase(out, (gssize)start, 1);
}

bool collapse_append_frames(GString *out, struct span line, bool in_java,
                            const struct collapse_options *options)
{
    struct perf_frame frame;
    if (!parse_frame(line, &frame))
        return false;
    struct span rest = span_starts(frame.symbol, "(") ? span_of("") : frame.symbol;
    while (span_take_suffix(&rest, "->"))
        continue;
    for (bool inlined = false; rest.length; inlined = true) {
        const char *arrow = span_find(rest, "->");
        struct span name = span_between(rest.text, arrow ? arrow : span_end(rest));
        rest = span_between(arrow ? arrow + 2 : span_end(rest), span_end(rest));
        size_t start = out->len;
        if (span_is(name, "[unknown]"))
            append_stand_in(out, &frame, options->addresses);
        else
            append_span(out, name);
        tidy_name(out, start, in_java);
        g_string_append(out, suffix_of((struct span){out->str + start, out->len - start}, frame.module,
                                       inlined, options));
        g_string_append_c(out, ';');
    }
    return true;
}
