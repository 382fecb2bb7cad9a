#include "profile/views/where_miss.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "profile/views/where.h"

enum {
    MOST_KEYS_TRIED = 16, /* each may cost a query */
    MOST_SHOWN = 20,
    LONGEST_SHOWN_BYTES = 100,
};

static void append_shortened(GString *out, const char *text)
{
    size_t length = strnlen(text, LONGEST_SHOWN_BYTES);
    text_append_printable(out, text, (gssize)length);
    if (text[length])
        g_string_append(out, "...");
}

/* How many of the wanted text's pairs of letters are in `text`, and how long a start they share. */
static size_t likeness(const char *text, const char *wanted)
{
    size_t score = 0;
    while (wanted[score] && g_ascii_tolower(wanted[score]) == g_ascii_tolower(text[score]))
        score++;
    for (size_t i = 0; i < LONGEST_SHOWN_BYTES && wanted[i] && wanted[i + 1]; i++)
        score += strcasestr(text, (char[]){wanted[i], wanted[i + 1], 0}) != NULL;
    return score;
}

struct candidate {
    const char *text;
    size_t likeness;
};

static int by_text(const void *a, const void *b)
{
    return strcmp(((const struct candidate *)a)->text, ((const struct candidate *)b)->text);
}

static int by_likeness(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return a->likeness == b->likeness ? by_text(a, b) : a->likeness > b->likeness ? -1 : 1;
}

/* Of a long list, those that are most like what was wanted. */
static void append_list(GString *out, GHashTable *texts, const char *wanted)
{
    guint count;
    g_autofree const char **all = (const char **)g_hash_table_get_keys_as_array(texts, &count);
    g_autofree struct candidate *candidates = g_new(struct candidate, count);
    for (guint i = 0; i < count; i++)
        candidates[i] = (struct candidate){all[i], likeness(all[i], wanted)};
    guint shown = MIN(count, MOST_SHOWN);
    qsort(candidates, count, sizeof(*candidates), by_likeness);
    qsort(candidates, shown, sizeof(*candidates), by_text);
    for (guint i = 0; i < shown; i++)
        append_shortened(g_string_append(out, i ? ", " : ""), candidates[i].text);
    if (count + 1 >= WHERE_MOST_LISTED)
        g_string_append(out, " and thousands more");
    else if (count > shown)
        g_string_append_printf(out, " and %u more", count - shown);
}

static void append_conditions(GString *out, const char *before, const GPtrArray *where, guint start,
                              guint end)
{
    for (guint i = start; i < MIN(end, start + MOST_SHOWN); i++)
        append_shortened(g_string_append(out, i == start ? before : ", "), where->pdata[i]);
}

static GHashTable *list_labels(label_lister *list, void *source, const GPtrArray *where, const char *key)
{
    g_autoptr(GHashTable) found = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return list(source, where, key, found) ? g_steal_pointer(&found) : NULL;
}

/* The first `met_count` conditions leave samples, and the rest, which are on `key`, leave none of those. */
static char *describe(GPtrArray *where, guint met_count, const char *key, label_lister *list, void *source)
{
    g_autoptr(GString) text = g_string_new("no sample");
    g_autoptr(GString) missed = g_string_new(NULL);
    append_conditions(text, " with ", where, 0, met_count);
    append_conditions(missed, " has ", where, met_count, where->len);
    const char *wanted = strchr(where->pdata[met_count], '=') + 1;
    g_ptr_array_set_size(where, (int)met_count);
    g_autoptr(GHashTable) values = list_labels(list, source, where, key);
    if (!values || g_hash_table_size(values) == 0)
        return NULL;
    g_hash_table_remove(values, "");
    if (g_hash_table_size(values)) {
        append_shortened(g_string_append(g_string_append(text, missed->str), "; the values of "), key);
        append_list(g_string_append(text, " are "), values, wanted);
        return g_strdup(text->str);
    }
    g_autoptr(GHashTable) keys = list_labels(list, source, where, NULL);
    if (!keys)
        return NULL;
    append_shortened(g_string_append(text, " has the label '"), key);
    if (g_hash_table_size(keys))
        append_list(g_string_append(text, "'; the labels are "), keys, key);
    else
        g_string_append(text, "'; there are no labels");
    return g_strdup(text->str);
}

static void add_conditions_on(GPtrArray *into, const GPtrArray *where, const char *key)
{
    for (guint i = 0; i < where->len; i++) {
        AUTO(condition) condition = condition_parse(where->pdata[i], NULL);
        if (g_str_equal(condition->key, key))
            g_ptr_array_add(into, where->pdata[i]);
    }
}

char *where_explain_miss(const GPtrArray *where, label_lister *list, void *source)
{
    g_autoptr(GPtrArray) conditions = where_parse(where);
    g_autoptr(GPtrArray) applied = g_ptr_array_new();
    for (guint i = 0, tried = 0; i < conditions->len && tried < MOST_KEYS_TRIED; i = applied->len, tried++) {
        const char *key = ((struct condition *)conditions->pdata[i])->key;
        add_conditions_on(applied, where, key);
        g_autoptr(GHashTable) left = list_labels(list, source, applied, key);
        if (!left)
            return NULL;
        if (g_hash_table_size(left) == 0)
            return describe(applied, i, key, list, source);
    }
    return NULL;
}

struct label_sets {
    const struct profile *profile;
    bool *is_used;
};

static bool list_in_sets(void *source, const GPtrArray *where, const char *key, GHashTable *found)
{
    const struct label_sets *sets = source;
    g_autoptr(GPtrArray) conditions = where_parse(where);
    for (label_set_id id = 0; id < profile_label_set_count(sets->profile); id++) {
        if (!sets->is_used[id] || !where_matches(conditions, sets->profile, id))
            continue;
        size_t count;
        const struct label *labels = profile_labels(sets->profile, id, &count);
        for (size_t i = 0; !key && i < count; i++)
            g_hash_table_add(found, g_strdup(profile_string(sets->profile, labels[i].key)));
        const char *value = key ? profile_label(sets->profile, id, key) : NULL;
        if (key)
            g_hash_table_add(found, g_strdup(value ? value : ""));
    }
    return true;
}

char *where_explain_miss_in(const GPtrArray *where, const struct profile *profile)
{
    g_autofree bool *is_used = g_new0(bool, profile_label_set_count(profile));
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t i = 0; i < count; i++)
        is_used[samples[i].labels] = true;
    for (label_set_id id = 1; !count && id < profile_label_set_count(profile); id++)
        is_used[id] = true;
    return where_explain_miss(where, list_in_sets, &(struct label_sets){profile, is_used});
}
