/* One line of folded text, "outermost;...;innermost VALUE": what the reader makes of it, and how a writer
 * keeps it from being misread. The format has no escapes, but an empty frame counts for nothing. So a `;`
 * before or after a stack, called a guard here, shows where the stack begins and ends. */
#pragma once

#include "import/source/substring.h"

enum comma_role {
    COMMA_UNKNOWN,
    COMMA_DECIMAL,
    COMMA_THOUSANDS,
};

struct folded_value {
    int64_t whole;
    int64_t billionths;
};

/* What a word shows of the meaning of commas in its file: "1,234" shows nothing. */
enum comma_role folded_comma_role(struct substring word);
bool folded_parse_value(struct substring word, enum comma_role comma, struct folded_value *value);
/* Takes the last word if it is a number and something precedes it. */
bool folded_take_value(struct substring *line, struct substring *word);

/* How far a line shows that it is folded text. */
enum folded_shape {
    FOLDED_NO_VALUE,
    FOLDED_DOUBTFUL, /* it ends in a number, as many a log's line does */
    FOLDED_PHRASE,   /* one frame, with spaces, such as a thread's name */
    FOLDED_WORD,     /* one frame that could be a function's name */
    FOLDED_DATED,    /* frames, the first with a date or a time, as a log's first field has */
    FOLDED_GUARDED,
    FOLDED_FRAMES,
};

/* These two take a trimmed line. A blank one is a comment. */
enum folded_shape folded_shape_of(struct substring line);
bool folded_is_comment(struct substring line);

/* Whether the text before a value is rather a title or a total: "Total samples: 312". */
bool folded_is_prose(struct substring stack);

enum folded_care {
    FOLDED_KEEP_LINE,  /* the reader must not drop the line */
    FOLDED_KEEP_NAMES, /* nor trim a name */
    FOLDED_PROVE_FILE, /* nor doubt the format, or take a name's last word for a value */
};

/* Adds the guards that are needed to the last line of `text`, which has its values but no newline yet. */
void folded_guard(GString *text, size_t stack_start, size_t stack_end, enum folded_care care);
