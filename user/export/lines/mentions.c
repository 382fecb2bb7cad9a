#include "export/lines/mentions.h"

#include <string.h>

/* As in mix.part.0, main.serve.func1 and Cart.lambda$add$0. */
static bool is_compilers_suffix(const char *word)
{
    static const char *const suffixes[] = {"",     "part",   "cold",      "isra", "constprop",
                                           "func", "gowrap", "deferwrap", "fm",   NULL};
    size_t length = strlen(word);
    while (length && g_ascii_isdigit(word[length - 1]))
        length--;
    g_autofree char *stem = g_strndup(word, length);
    return g_strv_contains(suffixes, stem);
}

/* Those of the name itself: without a template's arguments, Python's prefix or Ruby's "block in". */
static GPtrArray *words_of(const char *function)
{
    g_autofree char *head = g_strndup(function, strcspn(function, "<{["));
    const char *space = strrchr(head, ' ');
    const char *at = space ? space : head + (g_str_has_prefix(head, "py::") ? strlen("py::") : 0);
    GPtrArray *words = g_ptr_array_new_with_free_func(g_free);
    while (*at) {
        size_t length = 0;
        while (g_ascii_isalnum(at[length]) || at[length] == '_' || (unsigned char)at[length] >= 0x80)
            length++;
        if (length)
            g_ptr_array_add(words, g_strndup(at, length));
        at += MAX(length, 1);
    }
    while (words->len > 1 && is_compilers_suffix(words->pdata[words->len - 1]))
        g_ptr_array_remove_index(words, words->len - 1);
    return words;
}

enum mention mention_of(const struct source_text *text, const char *function)
{
    g_autoptr(GPtrArray) words = words_of(function);
    if (!words->len)
        return MENTION_NAMELESS;
    /* A class has a capital. A package or a crate has none, and its files need not name it. */
    const char *outer = words->len > 1 ? words->pdata[words->len - 2] : "";
    bool has_name = source_text_has_word(text, words->pdata[words->len - 1]);
    bool has_class = g_ascii_isupper(*outer) ? source_text_has_word(text, outer) : has_name;
    return has_name != has_class ? MENTION_PARTIAL : has_name ? MENTION_WHOLE : MENTION_NONE;
}
