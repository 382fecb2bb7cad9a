#include "import/folded/line.h"

#include "profile/model/profile.h"

enum comma_role folded_comma_role(struct substring word)
{
    const char *first = substring_first(word, ','), *last = substring_last(word, ','),
               *point = substring_last(word, '.');
    if (!first)
        return COMMA_UNKNOWN;
    if (point)
        return point > last ? COMMA_THOUSANDS : COMMA_DECIMAL;
    if (first != last)
        return COMMA_THOUSANDS;
    bool could_group = substring_end(word) - last == 4 && first - word.text <= 3 && word.text[0] != '0';
    return could_group ? COMMA_UNKNOWN : COMMA_DECIMAL;
}

bool folded_parse_value(struct substring word, enum comma_role comma, struct folded_value *value)
{
    bool comma_is_decimal = comma == COMMA_DECIMAL && substring_first(word, ',');
    *value = (struct folded_value){0};
    if (!substring_take_number(&word, &value->whole))
        return false;
    while (substring_take_prefix(&word, comma_is_decimal ? "." : ",")) {
        const char *start = word.text;
        int64_t group;
        if (!substring_take_number(&word, &group) || word.text - start != 3)
            return false;
        value->whole = add_saturating(multiply_saturating(value->whole, 1000), group);
    }
    if (substring_take_prefix(&word, comma_is_decimal ? "," : "."))
        value->billionths = substring_take_billionths(&word);
    return word.length == 0;
}

bool folded_take_value(struct substring *line, struct substring *word)
{
    struct substring rest = *line;
    struct folded_value value;
    *word = substring_take_last_word(&rest);
    rest = substring_trim_end(rest);
    if (!rest.length || !folded_parse_value(*word, folded_comma_role(*word), &value))
        return false;
    *line = rest;
    return true;
}

/* A stack of one frame is a process's name, which is short, or a function's, which is one word or has
 * punctuation. */
bool folded_is_prose(struct substring stack)
{
    enum {
        LONGEST_PROCESS_NAME = 15
    };
    if (substring_first(stack, ';'))
        return false;
    return substring_ends(stack, ":") ||
           (stack.length > LONGEST_PROCESS_NAME && substring_first(stack, ' ') &&
            !substring_first(stack, '(') && !substring_first(stack, '[') && !substring_find(stack, "::"));
}

/* In `form`, a 0 stands for any digit. */
static bool has_form(struct substring text, const char *form)
{
    for (size_t length = strlen(form), start = 0; start + length <= text.length; start++) {
        size_t at = 0;
        while (at < length &&
               form[at] == (g_ascii_isdigit(text.text[start + at]) ? '0' : text.text[start + at]))
            at++;
        if (at == length)
            return true;
    }
    return false;
}

static bool has_date_or_time(struct substring text)
{
    return has_form(text, "0:00:00") || has_form(text, "0000-00-00");
}

static bool has_control_character(struct substring text)
{
    for (size_t i = 0; i < text.length; i++) {
        if ((unsigned char)text.text[i] < ' ' && text.text[i] != '\t')
            return true;
    }
    return false;
}

/* Tables, settings and metrics are lines of a name and a number too, but seldom of such a name. */
static enum folded_shape shape_of_lone_frame(struct substring name)
{
    bool has_letter = false, has_spaces = false;
    for (size_t i = 0; i < name.length; i++) {
        has_letter |= g_ascii_isalpha(name.text[i]) || (unsigned char)name.text[i] >= 0x80;
        has_spaces |= name.text[i] == ' ';
    }
    bool assigns = substring_first(name, '=') && !substring_find(name, "operator");
    bool is_stamp = has_date_or_time(name) && (has_spaces || g_ascii_isdigit(name.text[0]));
    if (!has_letter || assigns || substring_ends(name, ",") || substring_first(name, '"') ||
        substring_first(name, '\t') || substring_find(name, "  ") || folded_is_prose(name) || is_stamp)
        return FOLDED_DOUBTFUL;
    return has_spaces && !substring_find(name, "::") && !substring_ends(name, ")") ? FOLDED_PHRASE
                                                                                   : FOLDED_WORD;
}

static bool has_name_of_code(struct substring frames)
{
    while (frames.length) {
        struct substring name = substring_take_field(&frames, ';');
        if ((substring_starts(name, "[") && substring_ends(name, "]")) ||
            shape_of_lone_frame(name) == FOLDED_WORD)
            return true;
    }
    return false;
}

static bool has_comment_mark(struct substring line)
{
    return substring_starts(line, "#") || substring_starts(line, "// ");
}

enum folded_shape folded_shape_of(struct substring line)
{
    struct substring word;
    if (!folded_take_value(&line, &word))
        return FOLDED_NO_VALUE;
    folded_take_value(&line, &word);
    if (has_control_character(line))
        return FOLDED_DOUBTFUL;
    if (!substring_first(line, ';'))
        return shape_of_lone_frame(line);
    struct substring root = substring_take_field(&line, ';');
    if (!root.length || !line.length)
        return FOLDED_GUARDED;
    if (is_blank(line.text[0]) || (has_comment_mark(root) && folded_is_prose(root)))
        return FOLDED_DOUBTFUL;
    if (!has_date_or_time(root))
        return FOLDED_FRAMES;
    return has_name_of_code(line) ? FOLDED_DATED : FOLDED_DOUBTFUL;
}

bool folded_is_comment(struct substring line)
{
    if (!has_comment_mark(line))
        return !line.length;
    bool is_tag = line.text[0] == '#' && !substring_starts(line, "# ");
    return is_tag ? !substring_first(line, ';') : folded_shape_of(line) < FOLDED_GUARDED;
}

void folded_guard(GString *text, size_t stack_start, size_t stack_end, enum folded_care care)
{
    struct substring stack = {text->str + stack_start, stack_end - stack_start}, rest = stack, word;
    bool is_lone = !substring_first(stack, ';'), is_prose = folded_is_prose(substring_trim(stack));
    bool loses_start = substring_starts(stack, " ") || substring_starts(stack, "\xef\xbb\xbf");
    if ((care >= FOLDED_KEEP_NAMES && substring_ends(stack, " ")) ||
        (care >= FOLDED_PROVE_FILE && folded_take_value(&rest, &word))) {
        g_string_insert_c(text, (gssize)stack_end, ';');
        is_lone = is_prose = false;
    }
    struct substring line = {text->str + stack_start, text->len - stack_start};
    /* Other tools pass over a guard at the end, so that is the better one where it is enough. */
    if (care >= FOLDED_KEEP_NAMES && loses_start)
        g_string_insert_c(text, (gssize)stack_start, ';');
    else if (is_prose || folded_is_comment(line) ||
             (care >= FOLDED_PROVE_FILE && folded_shape_of(line) < FOLDED_GUARDED))
        g_string_insert_c(text, (gssize)(is_lone ? stack_end : stack_start), ';');
}
