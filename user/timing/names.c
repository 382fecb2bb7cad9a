#include "timing/names.h"

#include <string.h>

#include "base/wildcards.h"

enum {
    MAX_NAME_BYTES = 1024,
    /* What it costs to have left out a package or a namespace. */
    QUALIFIER_DISTANCE = 1,
};

static void destroy_name(void *data)
{
    struct timed_name *name = data;
    for (size_t i = 0; i < NAME_SUGGESTIONS; i++)
        g_free(name->nearest[i].text);
    g_array_unref(name->functions);
    g_free(name->obstacle);
    g_free(name->file);
    g_free(name->text);
    g_free(name);
}

static struct timed_name *parse(const char *text)
{
    struct timed_name *name = g_new0(struct timed_name, 1);
    name->glob = name->text = g_strdup(text);
    const char *colon = name->text + strcspn(text, ":[<(");
    if (colon > name->text && colon[0] == ':' && colon[1] != ':') {
        name->file = g_strndup(text, (size_t)(colon - name->text));
        name->glob = colon + 1;
    }
    name->functions = g_array_new(FALSE, FALSE, sizeof(frame_id));
    name->may_be_java = strchr(text, '.') && !strpbrk(text, ":( ");
    return name;
}

GPtrArray *timed_names_parse(char *const *texts, GError **error)
{
    if (!texts) {
        error_set(error, HEARTH_ERROR_USAGE, "name a function or a method with -m; see 'hearth time --help'");
        return NULL;
    }
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(destroy_name);
    for (; *texts; texts++) {
        if (!**texts || strlen(*texts) > MAX_NAME_BYTES || strpbrk(*texts, "\r\n") ||
            !g_utf8_validate(*texts, -1, NULL)) {
            error_set(error, HEARTH_ERROR_USAGE, "'%.80s' is not the name of a function or a method", *texts);
            return NULL;
        }
        g_ptr_array_add(names, parse(*texts));
    }
    return g_steal_pointer(&names);
}

bool timed_name_allows_file(const struct timed_name *name, const char *path)
{
    if (!name->file)
        return true;
    if (strchr(name->file, '/')) {
        g_autofree char *resolved = realpath(name->file, NULL);
        return strcmp(name->file, path) == 0 || g_strcmp0(resolved, path) == 0;
    }
    g_autofree char *base = g_path_get_basename(path);
    return g_str_has_prefix(base, name->file) && strchr(".-", base[strlen(name->file)]);
}

/* The edits that turn `wanted` into `found`, or into its end from after a qualifier on. Case is free. */
static unsigned edit_distance(const char *wanted, const char *found)
{
    size_t length = strlen(wanted);
    unsigned row[MAX_NAME_BYTES + 1];
    for (unsigned i = 0; i <= length; i++)
        row[i] = i;
    for (; *found; found++) {
        unsigned diagonal = row[0];
        row[0] = strchr(".:$/", *found) ? QUALIFIER_DISTANCE : row[0] + 1;
        for (size_t i = 1; i <= length; i++) {
            unsigned replaced = diagonal + (g_ascii_tolower(wanted[i - 1]) != g_ascii_tolower(*found));
            diagonal = row[i];
            row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

/* Keeps `candidate` if `found` is near enough to `wanted`. */
static void consider(struct timed_name *name, const char *wanted, const char *found, const char *candidate)
{
    if (strlen(candidate) > MAX_NAME_BYTES)
        return;
    unsigned distance = edit_distance(wanted, found);
    size_t place = 0;
    for (; place < NAME_SUGGESTIONS && name->nearest[place].text && name->nearest[place].distance <= distance;
         place++) {
        if (strcmp(name->nearest[place].text, candidate) == 0)
            return;
    }
    if (place == NAME_SUGGESTIONS || distance > 1 + strlen(wanted) / 3)
        return;
    g_free(name->nearest[NAME_SUGGESTIONS - 1].text);
    memmove(&name->nearest[place + 1], &name->nearest[place],
            (NAME_SUGGESTIONS - 1 - place) * sizeof(name->nearest[0]));
    name->nearest[place].text = g_strdup(candidate);
    name->nearest[place].distance = distance;
}

void timed_name_consider(struct timed_name *name, const char *candidate)
{
    consider(name, name->glob, candidate, candidate);
}

void timed_name_consider_class(struct timed_name *name, const char *candidate)
{
    g_autofree char *wanted = g_strndup(name->text, (size_t)(strrchr(name->text, '.') + 1 - name->text));
    g_autofree char *all_methods = g_strconcat(candidate, "*", NULL);
    /* The class that was asked for offers its methods one by one. */
    if (strcmp(wanted, candidate) != 0)
        consider(name, wanted, candidate, all_methods);
}

/* A nested class may be written with a dot. */
static bool names_method(const struct timed_name *name, const char *method)
{
    g_autofree char *glob = g_strdelimit(g_strdup(name->text), "$/", '.');
    g_autofree char *dotted = g_strdelimit(g_strdup(method), "$", '.');
    return wildcards_match(glob, dotted);
}

bool timed_name_was_called(const struct timed_name *name, const struct profile *profile)
{
    g_autoptr(GHashTable) called = g_hash_table_new(NULL, NULL);
    for (stack_id stack = 0; stack < profile_stack_count(profile); stack++) {
        size_t depth;
        const frame_id *frames = profile_stack(profile, stack, &depth);
        if (!depth || !g_hash_table_add(called, GUINT_TO_POINTER(frames[depth - 1])))
            continue;
        const struct frame *frame = profile_frame(profile, frames[depth - 1]);
        if (frame_is_java_method(frame) && names_method(name, profile_string(profile, frame->name)))
            return true;
    }
    for (guint i = 0; i < name->functions->len; i++) {
        if (g_hash_table_contains(called, GUINT_TO_POINTER(g_array_index(name->functions, frame_id, i))))
            return true;
    }
    return false;
}

bool timed_name_check(const struct timed_name *name, GError **error)
{
    if (name->matched)
        return true;
    if (name->obstacle)
        return fail(error, "%s", name->obstacle);
    g_autoptr(GString) advice = g_string_new(NULL);
    for (size_t i = 0; i < NAME_SUGGESTIONS && name->nearest[i].text; i++)
        g_string_append_printf(advice, "%s%s", i ? ", " : "; the nearest names are ", name->nearest[i].text);
    if (advice->len == 0 && !name->may_be_java)
        g_string_append(advice, "; it may have been inlined, or its file stripped");
    return fail(error, "no function or method matches '%s'%s", name->text, advice->str);
}
