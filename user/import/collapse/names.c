#include "import/collapse/names.h"

#include "import/perf/line.h"

static const char *skip_digits(const char *at, const char *end)
{
    while (at < end && g_ascii_isdigit(*at))
        at++;
    return at;
}

/* The command has two characters or more, and ends at the first number that stands alone. */
static bool parse_thread(struct substring line, struct collapse_header *header)
{
    const char *end = substring_end(line);
    for (const char *at = line.text + 2; at < end; at++) {
        if (!is_blank(*at))
            continue;
        const char *first = substring_trim_start(substring_between(at, end)).text,
                   *slash = skip_digits(first, end);
        const char *second = slash;
        while (second < end && *second == '/')
            second++;
        const char *after = skip_digits(second, end);
        if (slash > first && after < end && is_blank(*after)) {
            header->thread = substring_between(line.text, after);
            header->command = substring_between(line.text, at);
            header->pid = substring_between(first, slash);
            header->tid = substring_between(second, after);
            return true;
        }
        at = first - 1;
    }
    return false;
}

static void parse_event(struct substring line, struct collapse_header *header)
{
    struct substring event = substring_take_last_word(&line);
    struct substring before = substring_trim_end(line), period = before;
    while (before.length && g_ascii_isdigit(before.text[before.length - 1]))
        before.length--;
    if (event.length < 2 || !substring_take_suffix(&event, ":") ||
        !substring_ends(substring_trim_end(before), ":"))
        return;
    header->event = event;
    if (!substring_to_number(substring_between(substring_end(before), substring_end(period)),
                             &header->period) ||
        !header->period)
        header->period = 1;
}

bool collapse_parse_header(struct substring line, struct collapse_header *header)
{
    *header = (struct collapse_header){.period = 1};
    if (line.length < 3 || is_blank(line.text[0]) || !parse_thread(line, header))
        return false;
    if (!header->tid.length || substring_is(header->tid, "0")) {
        header->tid = header->pid;
        header->pid = substring_of("?");
    }
    parse_event(line, header);
    /* The script would make a sample of a title such as "Run 3 of today". */
    struct perf_header strict;
    return header->event.length || (perf_header_parse(line, &strict) && strict.ids.length);
}

static void append_substring(GString *out, struct substring text)
{
    g_string_append_len(out, text.text, (gssize)text.length);
}

void collapse_append_root(GString *out, const struct collapse_header *header,
                          const struct collapse_options *options)
{
    for (size_t i = 0; i < header->command.length; i++)
        g_string_append_c(out, header->command.text[i] == ' ' ? '_' : header->command.text[i]);
    if (options->pid || options->tid)
        append_substring(g_string_append_c(out, '-'), header->pid);
    if (options->tid)
        append_substring(g_string_append_c(out, '/'), header->tid);
}

static bool is_word_character(char character)
{
    return g_ascii_isalnum(character) || character == '_';
}

/* The module runs from the last " (" to the last ")", and the symbol has at least one character. */
static bool parse_frame(struct substring line, struct perf_frame *frame)
{
    line = substring_trim_start(line);
    const char *close = substring_last(line, ')'), *open = close;
    while (open && (open = substring_last(substring_between(line.text, open), '(')) && open > line.text &&
           open[-1] != ' ')
        continue;
    if (!open || open - line.text < 3 || !is_word_character(line.text[0]))
        return false;
    const char *at = line.text, *last = open - 2;
    while (at < last && is_word_character(*at))
        at++;
    frame->address = substring_between(line.text, at);
    while (at < last && is_blank(*at))
        at++;
    frame->symbol = perf_symbol_without_offset(substring_between(at, last + 1));
    frame->module = substring_between(open + 1, close);
    return true;
}

static struct substring without_parameters(struct substring name)
{
    struct substring rest = name;
    bool is_go_method = substring_take_through(&rest, ".(") && substring_find(rest, ").");
    for (rest = name; !is_go_method && substring_take_through(&rest, "(");) {
        if (!substring_starts(rest, "anonymous namespace)"))
            return substring_between(name.text, rest.text - 1);
    }
    return name;
}

static bool is_perf_map(struct substring module)
{
    int64_t pid;
    return substring_take_through(&module, "/tmp/perf-") && substring_take_number(&module, &pid) &&
           substring_starts(module, ".map");
}

static const char *suffix_of(struct substring name, struct substring module, bool inlined,
                             const struct collapse_options *options)
{
    if (inlined)
        return substring_find(name, "_[i]") ? "" : "_[i]";
    if (options->kernel && (substring_starts(module, "[") || substring_ends(module, "vmlinux")) &&
        !substring_find(module, "unknown"))
        return "_[k]";
    return options->jit && is_perf_map(module) && !substring_find(name, "_[j]") ? "_[j]" : "";
}

static void append_stand_in(GString *out, const struct perf_frame *frame, bool with_address)
{
    const char *slash = substring_last(frame->module, '/');
    struct substring file =
        slash ? substring_between(slash + 1, substring_end(frame->module)) : frame->module;
    append_substring(g_string_append_c(out, '['),
                     substring_is(frame->module, "[unknown]") ? substring_of("unknown") : file);
    if (with_address) {
        append_substring(g_string_append(out, " <"), frame->address);
        g_string_append_c(out, '>');
    }
    g_string_append_c(out, ']');
}

/* Tidies, in place, the name that begins at `start`. */
static void tidy_name(GString *out, size_t start, bool in_java)
{
    struct substring name = without_parameters((struct substring){out->str + start, out->len - start});
    size_t length = start;
    for (size_t i = 0; i < name.length; i++) {
        if (name.text[i] != '"' && name.text[i] != '\'')
            out->str[length++] = (char)(name.text[i] == ';' ? ':' : name.text[i]);
    }
    g_string_truncate(out, length);
    if (in_java && out->str[start] == 'L' && memchr(out->str + start, '/', length - start))
        g_string_erase(out, (gssize)start, 1);
}

bool collapse_append_frames(GString *out, struct substring line, bool in_java,
                            const struct collapse_options *options)
{
    struct perf_frame frame;
    if (!parse_frame(line, &frame))
        return false;
    struct substring rest = substring_starts(frame.symbol, "(") ? substring_of("") : frame.symbol;
    while (substring_take_suffix(&rest, "->"))
        continue;
    for (bool inlined = false; rest.length; inlined = true) {
        const char *arrow = substring_find(rest, "->");
        struct substring name = substring_between(rest.text, arrow ? arrow : substring_end(rest));
        rest = substring_between(arrow ? arrow + 2 : substring_end(rest), substring_end(rest));
        size_t start = out->len;
        if (substring_is(name, "[unknown]"))
            append_stand_in(out, &frame, options->addresses);
        else
            append_substring(out, name);
        tidy_name(out, start, in_java);
        g_string_append(out, suffix_of((struct substring){out->str + start, out->len - start}, frame.module,
                                       inlined, options));
        g_string_append_c(out, ';');
    }
    return true;
}
