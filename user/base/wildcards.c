#include "base/wildcards.h"

#include <glib.h>

static char *mend_if_invalid(const char *text)
{
    return g_utf8_validate(text, -1, NULL) ? NULL : g_utf8_make_valid(text, -1);
}

bool wildcards_match(const char *pattern, const char *name)
{
    g_autofree char *mended_pattern = mend_if_invalid(pattern), *mended_name = mend_if_invalid(name);
    return g_pattern_match_simple(mended_pattern ? mended_pattern : pattern,
                                  mended_name ? mended_name : name);
}
