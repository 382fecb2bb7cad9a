#include "import/perf/line.h"

#include "base/clock.h"

enum {
    MAX_HEADER_WORDS = 14, /* a command of 15 characters has up to 8 */
    PERIOD_COLUMNS = 11,   /* with the space before it */
    ADDRESS_COLUMNS = 17,
};

static bool take_id(struct substring *word)
{
    int64_t id;
    return substring_take_prefix(word, "-1") || substring_take_number(word, &id);
}

static bool is_ids(struct substring word)
{
    return take_id(&word) && (!substring_take_prefix(&word, "/") || take_id(&word)) && !word.length;
}

static bool is_cpu(struct substring word)
{
    return substring_take_prefix(&word, "[") &&
           (substring_is(word, "-01]") || (take_id(&word) && substring_is(word, "]")));
}

static bool parse_time(struct substring word, int64_t *time_ns)
{
    int64_t seconds;
    if (!substring_take_number(&word, &seconds) || seconds >= INT64_MAX / NS_PER_S ||
        !(substring_take_prefix(&word, ".") || substring_take_prefix(&word, ",")))
        return false;
    int64_t fraction_ns = substring_take_billionths(&word);
    if (!substring_is(word, ":"))
        return false;
    *time_ns = seconds * NS_PER_S + fraction_ns;
    return true;
}

static bool is_event(struct substring word)
{
    int64_t time_ns;
    return word.length > 1 && substring_ends(word, ":") && !parse_time(word, &time_ns) &&
           !substring_starts(word, "PERF_RECORD_");
}

/* Reads the fields after the IDs. */
static void parse_fields(struct substring rest, struct perf_header *header)
{
    struct substring before = rest, word = substring_take_word(&rest);
    header->has_cpu = is_cpu(word);
    if (header->has_cpu) {
        before = rest;
        word = substring_take_word(&rest);
    }
    /* -F misc puts a few letters before the time. */
    struct substring ahead = rest;
    if (word.length <= 3 && parse_time(substring_take_word(&ahead), &header->time_ns)) {
        before = rest = ahead;
        word = substring_take_word(&rest);
    } else if (parse_time(word, &header->time_ns)) {
        before = rest;
        word = substring_take_word(&rest);
    }
    int64_t period;
    ahead = rest;
    struct substring next = substring_take_word(&ahead);
    if (substring_to_number(word, &period) &&
        (is_event(next) || (size_t)(rest.text - before.text) < ADDRESS_COLUMNS)) {
        header->period = period;
        before = rest;
        rest = ahead;
        word = next;
    }
    if (is_event(word))
        header->event = (struct substring){word.text, word.length - 1};
    header->payload = header->event.length ? rest : before;
}

/* Which word holds the IDs. A command may end in a number, so it is the last number before a CPU or a time.
 * With neither, a number may also be the period, which shows by its padding. */
static size_t find_ids(const struct substring *words, size_t count)
{
    int64_t time_ns;
    for (size_t i = 1; i < count; i++) {
        if (is_ids(words[i - 1]) && (is_cpu(words[i]) || parse_time(words[i], &time_ns)))
            return i - 1;
        if (i > 1 && words[i - 1].length <= 3 && is_ids(words[i - 2]) && parse_time(words[i], &time_ns))
            return i - 2;
    }
    size_t last = 0;
    while (last < count && !is_event(words[last]))
        last++;
    if (last == 0 || !is_ids(words[last - 1]))
        return count;
    bool is_period = last > 1 && is_ids(words[last - 2]) && !substring_first(words[last - 1], '/') &&
                     (substring_first(words[last - 2], '/') ||
                      substring_end(words[last - 1]) - substring_end(words[last - 2]) >= PERIOD_COLUMNS);
    return is_period ? last - 2 : last - 1;
}

/* Where the fields begin in a header without IDs. */
static size_t find_first_field(const struct substring *words, size_t count)
{
    int64_t time_ns;
    for (size_t i = 0; i < count; i++) {
        if (is_cpu(words[i]) || parse_time(words[i], &time_ns) || is_event(words[i]))
            return i;
    }
    return count;
}

bool perf_header_parse(struct substring line, struct perf_header *header)
{
    struct substring words[MAX_HEADER_WORDS], rest = line = substring_trim(line);
    size_t count = 0;
    while (count < MAX_HEADER_WORDS && rest.length)
        words[count++] = substring_take_word(&rest);
    *header = (struct perf_header){.time_ns = -1, .period = -1};

    size_t at = find_ids(words, count);
    if (at < count)
        header->ids = words[at];
    else
        at = find_first_field(words, count);
    if (count == 1 && at == count)
        at = 0;
    if (at == count)
        return false;
    bool command_alone = count == 1 && !header->ids.length && !is_event(words[0]);
    header->command = command_alone ? line : substring_trim_end(substring_between(line.text, words[at].text));
    parse_fields(substring_between(command_alone ? substring_end(line) : words[at].text + header->ids.length,
                                   substring_end(line)),
                 header);
    bool timed = header->time_ns >= 0;
    header->is_certain = header->ids.length && ((header->has_cpu && (timed || header->event.length)) ||
                                                (timed && (header->event.length || !header->payload.length)));
    return header->is_certain || timed || !header->payload.length || header->ids.length;
}

struct substring perf_symbol_without_offset(struct substring symbol)
{
    struct substring rest = symbol;
    while (rest.length && g_ascii_isxdigit(rest.text[rest.length - 1]))
        rest.length--;
    return rest.length < symbol.length && substring_take_suffix(&rest, "+0x") ? rest : symbol;
}

/* The module is the last group in parentheses, which may hold another: (/usr/lib/libfoo.so (deleted)). */
static const char *find_module(struct substring text)
{
    size_t depth = 0;
    for (size_t i = substring_ends(text, ")") ? text.length : 0; i > 1; i--) {
        depth += text.text[i - 1] == ')';
        if (text.text[i - 1] == '(' && --depth == 0)
            return is_blank(text.text[i - 2]) ? text.text + i - 1 : NULL;
    }
    return NULL;
}

bool perf_frame_parse(struct substring line, struct perf_frame *frame)
{
    struct substring rest = substring_trim_end(line);
    *frame = (struct perf_frame){.address = substring_take_word(&rest)};
    const char *module = find_module(rest);
    if (module) {
        frame->module = substring_between(module + 1, substring_end(rest) - 1);
        substring_take_suffix(&frame->module, " (deleted)");
        rest = substring_between(rest.text, module);
    }
    frame->symbol = perf_symbol_without_offset(substring_trim(rest));

    struct substring digits = frame->address;
    uint64_t address;
    bool has_address = substring_take_hex(&digits, &address) && !digits.length;
    if (module)
        return has_address || (line.text[0] == '\t' && frame->symbol.length);
    return has_address && substring_end(frame->address) - line.text >= ADDRESS_COLUMNS - 1;
}

struct substring perf_payload_frame(struct substring payload)
{
    struct substring found = {payload.text, 0};
    for (struct substring rest = payload; rest.length;) {
        struct substring from = rest, word = substring_take_word(&rest), digits = word;
        uint64_t address;
        if (substring_take_hex(&digits, &address) && !digits.length && !substring_starts(word, "0x") &&
            substring_end(word) - from.text >= ADDRESS_COLUMNS)
            found = from;
    }
    /* Padding may have been squeezed out on the way. */
    return !found.length && substring_ends(payload, ")") && payload.text[0] != '\t' ? payload : found;
}
