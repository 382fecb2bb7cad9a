#include "kubernetes/json_sieve.h"

#include <stdint.h>
#include <string.h>

enum {
    /* jansson takes up to eighty times as much. */
    KEPT_MAX_BYTES = 64 << 10,
    KEPT_MAX_DEPTH = 16,
    ITEMS_DEPTH = 2,
};

struct json_sieve {
    const char *const *members;
    json_receiver *receive;
    void *data;

    GString *kept;
    bool is_too_large;
    uint64_t depth;
    uint64_t skipping_depth;            /* that of the object whose member is being dropped, or 0 */
    bool is_object[KEPT_MAX_DEPTH + 1]; /* by depth */
    bool in_string, after_backslash;
    bool expects_name, in_name;
    size_t member_start; /* in `kept`, with the comma before it */
    size_t name_start;
    size_t items_start; /* while `items` is being read, else 0 */
};

struct json_sieve *json_sieve_create(const char *const *members, json_receiver *receive, void *data)
{
    struct json_sieve *sieve = g_new(struct json_sieve, 1);
    *sieve = (struct json_sieve){members, receive, data, .kept = g_string_new(NULL)};
    return sieve;
}

void json_sieve_destroy(struct json_sieve *sieve)
{
    if (!sieve)
        return;
    g_string_free(sieve->kept, TRUE);
    g_free(sieve);
}

static void keep(struct json_sieve *sieve, char byte)
{
    if (sieve->skipping_depth)
        return;
    sieve->is_too_large |= sieve->kept->len == KEPT_MAX_BYTES;
    if (!sieve->is_too_large)
        g_string_append_c(sieve->kept, byte);
}

static void begin_string(struct json_sieve *sieve)
{
    sieve->in_string = true;
    sieve->in_name = sieve->expects_name;
    sieve->expects_name = false;
    sieve->member_start = sieve->kept->len;
    if (sieve->in_name && sieve->kept->str[sieve->kept->len - 1] != '{')
        keep(sieve, ',');
    keep(sieve, '"');
    sieve->name_start = sieve->kept->len;
}

static void continue_string(struct json_sieve *sieve, char byte)
{
    sieve->in_string = sieve->after_backslash || byte != '"';
    sieve->after_backslash = !sieve->after_backslash && byte == '\\';
    if (!sieve->in_string && sieve->in_name &&
        (sieve->is_too_large || !g_strv_contains(sieve->members, sieve->kept->str + sieve->name_start))) {
        g_string_truncate(sieve->kept, sieve->member_start);
        sieve->name_start = 0;
        sieve->skipping_depth = sieve->depth;
    }
    sieve->in_name &= sieve->in_string;
    keep(sieve, byte);
}

static bool hand_over(struct json_sieve *sieve, size_t start, GError **error)
{
    json_auto_t *value = NULL;
    if (!sieve->is_too_large) {
        /* A container's last words are in its pod's status, and may be any bytes. */
        value = json_loadb(sieve->kept->str + start, sieve->kept->len - start, JSON_ALLOW_NUL, NULL);
        if (!value)
            return fail(error, "it is not JSON");
    }
    sieve->is_too_large = false;
    g_string_truncate(sieve->kept, start);
    return sieve->receive(sieve->data, value, start > 0, error);
}

static bool open_bracket(struct json_sieve *sieve, char bracket, GError **error)
{
    sieve->depth++;
    if (sieve->skipping_depth)
        return true;
    if (sieve->depth > KEPT_MAX_DEPTH)
        return fail(error, "it is nested too deeply");
    keep(sieve, bracket);
    sieve->expects_name = sieve->is_object[sieve->depth] = bracket == '{';
    if (sieve->depth == ITEMS_DEPTH && bracket == '[' && !sieve->is_too_large &&
        strcmp(sieve->kept->str + sieve->name_start, "items\":[") == 0)
        sieve->items_start = sieve->kept->len;
    return true;
}

static bool close_bracket(struct json_sieve *sieve, char bracket, GError **error)
{
    if (sieve->skipping_depth == sieve->depth--)
        sieve->skipping_depth = 0;
    if (sieve->skipping_depth)
        return true;
    keep(sieve, bracket);
    sieve->expects_name = false;
    sieve->name_start = 0;
    if (sieve->depth < ITEMS_DEPTH)
        sieve->items_start = 0;
    if (sieve->depth == 0 || (sieve->depth == ITEMS_DEPTH && sieve->items_start))
        return hand_over(sieve, sieve->items_start, error);
    return true;
}

/* An object's commas are written with the members that stay. */
static void separate(struct json_sieve *sieve)
{
    if (sieve->skipping_depth == sieve->depth)
        sieve->skipping_depth = 0;
    if (sieve->skipping_depth)
        return;
    sieve->expects_name = sieve->is_object[sieve->depth];
    if (!sieve->expects_name && !(sieve->depth == ITEMS_DEPTH && sieve->items_start))
        keep(sieve, ',');
}

static bool take_byte(struct json_sieve *sieve, char byte, GError **error)
{
    if (sieve->in_string)
        continue_string(sieve, byte);
    else if (g_ascii_isspace(byte))
        return true;
    else if (sieve->depth == 0 && byte != '{')
        return fail(error, "it is not JSON");
    else if (byte == '{' || byte == '[')
        return open_bracket(sieve, byte, error);
    else if (byte == '}' || byte == ']')
        return close_bracket(sieve, byte, error);
    else if (byte == ',')
        separate(sieve);
    else if (byte != '"')
        keep(sieve, byte);
    else if (sieve->skipping_depth)
        sieve->in_string = true;
    else
        begin_string(sieve);
    return true;
}

bool json_sieve_feed(struct json_sieve *sieve, const char *bytes, size_t size, GError **error)
{
    for (size_t i = 0; i < size; i++) {
        if (!take_byte(sieve, bytes[i], error))
            return false;
    }
    return true;
}

bool json_sieve_finish(const struct json_sieve *sieve, GError **error)
{
    return sieve->depth == 0 || fail(error, "it is cut short");
}
