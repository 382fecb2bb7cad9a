#include "runtime/thread_name.h"

#include <glib.h>

#include "include/runtime/thread_name.h"

char *thread_name_text(const __u64 *words, size_t count)
{
    size_t bytes = count ? (uint32_t)words[0] : 0;
    if (!bytes || bytes > (count - 1) * sizeof(*words))
        return NULL;
    glong whole_units;
    if (words[0] & THREAD_NAME_IS_UTF16)
        return g_utf16_to_utf8((const gunichar2 *)(words + 1), (glong)bytes / 2, &whole_units, NULL, NULL);
    GString *text = g_string_sized_new(bytes);
    for (size_t i = 0; i < bytes; i++)
        g_string_append_unichar(text, ((const uint8_t *)(words + 1))[i]);
    return g_string_free(text, FALSE);
}
