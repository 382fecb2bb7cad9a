#include "base/notice.h"

#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

enum {
    MAX_NOTICES = 64
};

struct notice_set {
    GHashTable *given;
    const char *last_notice;
};

static _Thread_local GPtrArray *diverted;

void notice_divert(GPtrArray *list)
{
    diverted = list;
}

void notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *printable = text_printable(message);
    if (diverted) {
        g_ptr_array_add(diverted, g_steal_pointer(&printable));
        return;
    }
    /* On a terminal, a progress line may be in the way. */
    fprintf(stderr, "%shearth: %s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "", printable);
}

struct notice_set *notice_set_create(const char *last_notice)
{
    struct notice_set *set = g_new(struct notice_set, 1);
    *set = (struct notice_set){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL), last_notice};
    return set;
}

void notice_set_destroy(struct notice_set *set)
{
    if (!set)
        return;
    g_hash_table_unref(set->given);
    g_free(set);
}

void notice_once(struct notice_set *set, const char *prefix, char *text)
{
    guint count = g_hash_table_size(set->given);
    if (count > MAX_NOTICES || g_hash_table_contains(set->given, text)) {
        g_free(text);
        return;
    }
    g_hash_table_add(set->given, text);
    if (count < MAX_NOTICES)
        notice("%s%s", prefix, text);
    else
        notice("%s", set->last_notice);
}
