/* A run of bytes within a buffer, not ended by a NUL, and the steps by which the text readers take it apart.
 * A span_take_* function shortens the span only when it succeeds. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *text;
    size_t length;
};

static inline struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

static inline struct span span_between(const char *start, const char *end)
{
    return (struct span){start, (size_t)(end - start)};
}

static inline const char *span_end(struct span span)
{
    return span.text + span.length;
}

static inline bool span_equal(struct span a, struct span b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.text, b.text, a.length) == 0);
}

static inline bool span_is(struct span span, const char *text)
{
    return span_equal(span, span_of(text));
}

static inline bool span_starts(struct span span, const char *prefix)
{
    return span.length >= strlen(prefix) && memcmp(span.text, prefix, strlen(prefix)) == 0;
}

/* The list ends with NULL. */
static inline bool span_starts_any(struct span span, const char *const *prefixes)
{
    while (*prefixes && !span_starts(span, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

static inline bool span_ends(struct span span, const char *suffix)
{
    return span.length >= strlen(suffix) &&
           memcmp(span_end(span) - strlen(suffix), suffix, strlen(suffix)) == 0;
}

/* Where the text or character first or last occurs, or NULL. */
static inline const char *span_find(struct span span, const char *text)
{
    return span.length ? memmem(span.text, span.length, text, strlen(text)) : NULL;
}

static inline const char *span_first(struct span span, char character)
{
    return span.length ? memchr(span.text, character, span.length) : NULL;
}

static inline const char *span_last(struct span span, char character)
{
    return span.length ? memrchr(span.text, character, span.length) : NULL;
}

static inline bool is_blank(char character)
{
    return character == ' ' || character == '\t' || character == '\r';
}

static inline struct span span_trim_start(struct span span)
{
    while (span.length && is_blank(span.text[0]))
        span = (struct span){span.text + 1, span.length - 1};
    return span;
}

static inline struct span span_trim_end(struct span span)
{
    while (span.length && is_blank(span.text[span.length - 1]))
        span.length--;
    return span;
}

static inline struct span span_trim(struct span span)
{
    return span_trim_end(span_trim_start(span));
}

static inline bool span_take_prefix(struct span *span, const char *prefix)
{
    if (!span_starts(*span, prefix))
        return false;
    *span = span_between(span->text + strlen(prefix), span_end(*span));
    return true;
}

static inline bool span_take_suffix(struct span *span, const char *suffix)
{
    if (!span_ends(*span, suffix))
        return false;
    span->length -= strlen(suffix);
    return true;
}

/* Takes all up to and including the first occurrence of `text`. */
static inline bool span_take_through(struct span *span, const char *text)
{
    const char *found = span_find(*span, text);
    if (found)
        *span = span_between(found + strlen(text), span_end(*span));
    return found != NULL;
}

/* What precedes the separator, or all that is left. The separator is taken too. */
static inline struct span span_take_field(struct span *span, char separator)
{
    const char *found = span_first(*span, separator), *end = span_end(*span);
    struct span field = span_between(span->text, found ? found : end);
    *span = span_between(found ? found + 1 : end, end);
    return field;
}

/* The first or the last run of characters that are not blank; empty when there is none. */
static inline struct span span_take_word(struct span *span)
{
    struct span rest = span_trim_start(*span), word = {rest.text, 0};
    while (word.length < rest.length && !is_blank(rest.text[word.length]))
        word.length++;
    *span = span_between(span_end(word), span_end(rest));
    return word;
}

static inline struct span span_take_last_word(struct span *span)
{
    struct span all = span_trim_end(*span);
    *span = all;
    while (span->length && !is_blank(span->text[span->length - 1]))
        span->length--;
    return span_between(span_end(*span), span_end(all));
}

/* Decimal digits whose value fits. */
static inline bool span_take_number(struct span *span, int64_t *number)
{
    size_t length = 0;
    int64_t value = 0;
    for (; length < span->length && g_ascii_isdigit(span->text[length]); length++) {
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, span->text[length] - '0', &value))
            return false;
    }
    if (length == 0)
        return false;
    *number = value;
    *span = span_between(span->text + length, span_end(*span));
    return true;
}

/* Up to 16 hexadecimal digits, with or without 0x. */
static inline bool span_take_hex(struct span *span, uint64_t *number)
{
    struct span digits = *span;
    span_take_prefix(&digits, "0x");
    size_t length = 0;
    uint64_t value = 0;
    for (; length < digits.length && g_ascii_isxdigit(digits.text[length]); length++)
        value = value << 4 | (uint64_t)g_ascii_xdigit_value(digits.text[length]);
    if (length == 0 || length > 16)
        return false;
    *number = value;
    *span = span_between(digits.text + length, span_end(digits));
    return true;
}

/* The digits after a decimal point, in billionths. */
static inline int64_t span_take_billionths(struct span *span)
{
    int64_t value = 0;
    for (int64_t weight = 100000000; span->length && g_ascii_isdigit(span->text[0]); weight /= 10) {
        value += (span->text[0] - '0') * weight;
        *span = (struct span){span->text + 1, span->length - 1};
    }
    return value;
}

static inline bool span_to_number(struct span span, int64_t *number)
{
    return span_take_number(&span, number) && span.length == 0;
}
