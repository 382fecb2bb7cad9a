/* A run of bytes within a buffer, not ended by a NUL, and the steps by which the text readers take it apart.
 * A substring_take_* function shortens the substring only when it succeeds. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct substring {
    const char *text;
    size_t length;
};

static inline struct substring substring_of(const char *text)
{
    return (struct substring){text, strlen(text)};
}

static inline struct substring substring_between(const char *start, const char *end)
{
    return (struct substring){start, (size_t)(end - start)};
}

static inline const char *substring_end(struct substring substring)
{
    return substring.text + substring.length;
}

static inline bool substring_equal(struct substring a, struct substring b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.text, b.text, a.length) == 0);
}

static inline bool substring_is(struct substring substring, const char *text)
{
    return substring_equal(substring, substring_of(text));
}

static inline bool substring_starts(struct substring substring, const char *prefix)
{
    return substring.length >= strlen(prefix) && memcmp(substring.text, prefix, strlen(prefix)) == 0;
}

/* The list ends with NULL. */
static inline bool substring_starts_any(struct substring substring, const char *const *prefixes)
{
    while (*prefixes && !substring_starts(substring, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

static inline bool substring_ends(struct substring substring, const char *suffix)
{
    return substring.length >= strlen(suffix) &&
           memcmp(substring_end(substring) - strlen(suffix), suffix, strlen(suffix)) == 0;
}

/* Where the text or character first or last occurs, or NULL. */
static inline const char *substring_find(struct substring substring, const char *text)
{
    return substring.length ? memmem(substring.text, substring.length, text, strlen(text)) : NULL;
}

static inline const char *substring_first(struct substring substring, char character)
{
    return substring.length ? memchr(substring.text, character, substring.length) : NULL;
}

static inline const char *substring_last(struct substring substring, char character)
{
    return substring.length ? memrchr(substring.text, character, substring.length) : NULL;
}

static inline bool is_blank(char character)
{
    return character == ' ' || character == '\t' || character == '\r';
}

static inline struct substring substring_trim_start(struct substring substring)
{
    while (substring.length && is_blank(substring.text[0]))
        substring = (struct substring){substring.text + 1, substring.length - 1};
    return substring;
}

static inline struct substring substring_trim_end(struct substring substring)
{
    while (substring.length && is_blank(substring.text[substring.length - 1]))
        substring.length--;
    return substring;
}

static inline struct substring substring_trim(struct substring substring)
{
    return substring_trim_end(substring_trim_start(substring));
}

static inline bool substring_take_prefix(struct substring *substring, const char *prefix)
{
    if (!substring_starts(*substring, prefix))
        return false;
    *substring = substring_between(substring->text + strlen(prefix), substring_end(*substring));
    return true;
}

static inline bool substring_take_suffix(struct substring *substring, const char *suffix)
{
    if (!substring_ends(*substring, suffix))
        return false;
    substring->length -= strlen(suffix);
    return true;
}

/* Takes all up to and including the first occurrence of `text`. */
static inline bool substring_take_through(struct substring *substring, const char *text)
{
    const char *found = substring_find(*substring, text);
    if (found)
        *substring = substring_between(found + strlen(text), substring_end(*substring));
    return found != NULL;
}

/* What precedes the separator, or all that is left. The separator is taken too. */
static inline struct substring substring_take_field(struct substring *substring, char separator)
{
    const char *found = substring_first(*substring, separator), *end = substring_end(*substring);
    struct substring field = substring_between(substring->text, found ? found : end);
    *substring = substring_between(found ? found + 1 : end, end);
    return field;
}

/* The first or the last run of characters that are not blank; empty when there is none. */
static inline struct substring substring_take_word(struct substring *substring)
{
    struct substring rest = substring_trim_start(*substring), word = {rest.text, 0};
    while (word.length < rest.length && !is_blank(rest.text[word.length]))
        word.length++;
    *substring = substring_between(substring_end(word), substring_end(rest));
    return word;
}

static inline struct substring substring_take_last_word(struct substring *substring)
{
    struct substring all = substring_trim_end(*substring);
    *substring = all;
    while (substring->length && !is_blank(substring->text[substring->length - 1]))
        substring->length--;
    return substring_between(substring_end(*substring), substring_end(all));
}

/* Decimal digits whose value fits. */
static inline bool substring_take_number(struct substring *substring, int64_t *number)
{
    size_t length = 0;
    int64_t value = 0;
    for (; length < substring->length && g_ascii_isdigit(substring->text[length]); length++) {
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, substring->text[length] - '0', &value))
            return false;
    }
    if (length == 0)
        return false;
    *number = value;
    *substring = substring_between(substring->text + length, substring_end(*substring));
    return true;
}

/* Up to 16 hexadecimal digits, with or without 0x. */
static inline bool substring_take_hex(struct substring *substring, uint64_t *number)
{
    struct substring digits = *substring;
    substring_take_prefix(&digits, "0x");
    size_t length = 0;
    uint64_t value = 0;
    for (; length < digits.length && g_ascii_isxdigit(digits.text[length]); length++)
        value = value << 4 | (uint64_t)g_ascii_xdigit_value(digits.text[length]);
    if (length == 0 || length > 16)
        return false;
    *number = value;
    *substring = substring_between(digits.text + length, substring_end(digits));
    return true;
}

/* The digits after a decimal point, in billionths. */
static inline int64_t substring_take_billionths(struct substring *substring)
{
    int64_t value = 0;
    for (int64_t weight = 100000000; substring->length && g_ascii_isdigit(substring->text[0]); weight /= 10) {
        value += (substring->text[0] - '0') * weight;
        *substring = (struct substring){substring->text + 1, substring->length - 1};
    }
    return value;
}

static inline bool substring_to_number(struct substring substring, int64_t *number)
{
    return substring_take_number(&substring, number) && substring.length == 0;
}
