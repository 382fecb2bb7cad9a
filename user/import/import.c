#include "import/import.h"

#include "base/notice.h"
#include "import/format.h"
#include "import/thread_names.h"
#include "profile/model/merge.h"

struct import {
    const struct import_options *options;
    struct profile *merged;
    char *first_name;
    /* Sources that wait to be read together. */
    const struct import_format *deferred_format;
    GPtrArray *deferred;
};

static const struct import_options default_options;

/* A read error explains whatever the reader made of the bytes that never came. */
static bool conclude(struct source *source, bool succeeded, GError **error)
{
    if (source_check(source, NULL) && succeeded) {
        source_report_skipped(source);
        return true;
    }
    if (!source_check(source, NULL)) {
        g_clear_error(error);
        source_check(source, error);
    }
    g_prefix_error(error, "%s: ", source_name(source));
    return false;
}

static bool check_samples(const struct profile *profile, const struct import_format *format, GError **error)
{
    size_t count;
    profile_samples(profile, &count);
    return count || format->may_be_empty || fail(error, "this is %s, but it holds no samples", format->name);
}

static struct profile *read_together(const struct import_format *format, struct source **sources,
                                     size_t count, GError **error)
{
    AUTO(profile) profile = profile_create();
    if (!format->read_together(sources, count, profile, error))
        return NULL;
    for (size_t i = 0; i < count; i++) {
        if (!conclude(sources[i], true, error))
            return NULL;
    }
    return g_steal_pointer(&profile);
}

static struct profile *read_as(const struct import_format *format, struct source *source,
                               const struct import_options *options, GError **error)
{
    if (format && format->read_together)
        return read_together(format, &source, 1, error);
    AUTO(profile) profile = profile_create();
    bool succeeded =
        format && format->read(source, options, profile, error) && check_samples(profile, format, error);
    return conclude(source, succeeded, error) ? g_steal_pointer(&profile) : NULL;
}

struct profile *import_source(struct source *source, const struct import_options *options, GError **error)
{
    return read_as(format_detect(source, error), source, options ? options : &default_options, error);
}

static bool share_an_event(const struct profile *a, const struct profile *b)
{
    event_id found;
    for (event_id id = 0; id < profile_event_count(a); id++) {
        if (profile_find_event(b, profile_event(a, id)->name, &found))
            return true;
    }
    return profile_event_count(a) == 0 || profile_event_count(b) == 0;
}

/* Takes the profile, which is NULL when reading failed. */
static bool add_profile(struct import *import, const char *name, struct profile *taken, GError **error)
{
    AUTO(profile) profile = taken;
    if (!profile)
        return false;
    if (!import->merged) {
        import->merged = g_steal_pointer(&profile);
        import->first_name = g_strdup(name);
        return true;
    }
    if (!share_an_event(import->merged, profile))
        error_set_unlike_events(error, profile_event(import->merged, 0), profile_event(profile, 0));
    else if (profile_merge(import->merged, profile, error))
        return true;
    g_prefix_error(error, "cannot merge %s and %s: ", import->first_name, name);
    return false;
}

static bool add_file(struct import *import, const char *path, GError **error)
{
    AUTO(source) source = source_open(path, error);
    if (!source)
        return false;
    const struct import_format *format = format_detect(source, error);
    if (format && format->read_together) {
        import->deferred_format = format;
        g_ptr_array_add(import->deferred, g_steal_pointer(&source));
        return true;
    }
    return add_profile(import, source_name(source), read_as(format, source, import->options, error), error);
}

static bool add_deferred(struct import *import, GError **error)
{
    if (!import->deferred_format)
        return true;
    struct source **sources = (struct source **)import->deferred->pdata;
    return add_profile(import, source_name(sources[0]),
                       read_together(import->deferred_format, sources, import->deferred->len, error), error);
}

static struct profile *name_threads(const struct profile *profile, const char *path, GError **error)
{
    AUTO(source) source = source_open(path, error);
    AUTO(thread_names) names = thread_names_create();
    if (!source || !thread_names_read(names, source, error))
        return NULL;
    size_t named_samples;
    struct profile *named = thread_names_apply(names, profile, &named_samples);
    if (!named_samples)
        notice("%s names none of the threads in the profile; is it of the same process, and does the profile "
               "have thread IDs?",
               path);
    return named;
}

struct profile *import_files(const char *const *paths, const struct import_options *options, GError **error)
{
    g_autoptr(GPtrArray) deferred = g_ptr_array_new_with_free_func((GDestroyNotify)source_destroy);
    struct import import = {.options = options ? options : &default_options, .deferred = deferred};
    bool succeeded = paths[0] || fail_usage(error, "name a file to read, or - for standard input");
    for (size_t i = 0; succeeded && paths[i]; i++)
        succeeded = add_file(&import, paths[i], error);
    succeeded = succeeded && add_deferred(&import, error);
    g_free(import.first_name);
    AUTO(profile) merged = import.merged;
    if (!succeeded)
        return NULL;
    return import.options->thread_dump ? name_threads(merged, import.options->thread_dump, error)
                                       : g_steal_pointer(&merged);
}
