/* What the viewer's JSON and scripts are written with. */
#pragma once

#include <stdio.h>

#include "profile/model/profile.h"

/* Small numbers inside a string, five bits a character, the lowest first. The second half of the alphabet
 * says that more follow. That is half the size of a JSON array, and quicker to read. */
static inline void viewer_append_packed(GString *text, uint64_t number)
{
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    for (; number >= 32; number >>= 5)
        g_string_append_c(text, alphabet[32 + (number & 31)]);
    g_string_append_c(text, alphabet[number]);
}

/* Members and elements are each written with a comma after them, which the closing bracket replaces. */
void viewer_close_list(GString *text, char bracket);
/* Nothing for a NULL value. */
void viewer_append_member(GString *text, const char *key, const char *value);
void viewer_append_labels(GString *text, const struct profile *profile, label_set_id id);

/* Joins JavaScript modules into one script. The list ends with NULL, and each comes after those it imports.
 */
void viewer_write_script(const char *const *modules, FILE *out);
