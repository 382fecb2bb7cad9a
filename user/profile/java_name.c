#include "profile/java_name.h"

#include <stdbool.h>
#include <string.h>

#include "base/java_name.h"

#define LAMBDA "$$Lambda"

/* Class files write U+10000 and above as two surrogates of three bytes each, which is not UTF-8. */
static void append_modified_utf8(GString *out, const char *text, size_t length)
{
    const unsigned char *bytes = (const unsigned char *)text;
    for (size_t i = 0; i < length; i++) {
        const unsigned char *at = bytes + i;
        if (length - i >= 6 && at[0] == 0xed && at[1] >> 4 == 0xa && at[3] == 0xed && at[4] >> 4 == 0xb) {
            g_string_append_unichar(out, 0x10000 + ((at[1] & 0x0fu) << 16 | (at[2] & 0x3fu) << 10 |
                                                    (at[4] & 0x0fu) << 6 | (at[5] & 0x3fu)));
            i += 5;
        } else {
            g_string_append_c(out, *at == '/' ? '.' : (char)*at);
        }
    }
}

/* A hidden class ends in its address, after a "+" inside the JVM and a "/" or "." outside. A lambda's class
 * may also have a serial number. */
static size_t stable_length(const char *class_name)
{
    const char *lambda = g_strrstr(class_name, LAMBDA);
    if (lambda) {
        const char *rest = lambda + strlen(LAMBDA);
        if (strspn(rest, "$+/.x0123456789abcdef") == strlen(rest) && (!*rest || strchr("$+/.", *rest)))
            return rest - class_name;
    }
    const char *address = g_strrstr(class_name, "0x");
    bool is_hidden = address && address > class_name && strchr("+/.", address[-1]) &&
                     strspn(address + 2, "0123456789abcdef") == strlen(address + 2);
    return is_hidden ? (size_t)(address - 1 - class_name) : strlen(class_name);
}

char *java_method_name(const char *class_name, const char *method_name)
{
    GString *name = g_string_new(NULL);
    append_modified_utf8(name, class_name, stable_length(class_name));
    g_string_append_c(name, '.');
    append_modified_utf8(name, method_name, strlen(method_name));
    return g_string_free(name, false);
}

char *java_parameters(const char *descriptor)
{
    GString *text = g_string_new(NULL);
    java_append_parameters(text, descriptor, strlen(descriptor));
    return g_string_free(text, false);
}
