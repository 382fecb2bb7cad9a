#include "import/thread_names.h"

#include "import/format.h"
#include "import/java_text/thread_dump.h"
#include "profile/model/copier.h"
#include "profile/model/outline.h"
#include "profile/model/timeline.h"
#include "profile/model/timeline_copy.h"

struct thread_names {
    GHashTable *by_id; /* both text */
};

struct thread_names *thread_names_create(void)
{
    struct thread_names *names = g_new(struct thread_names, 1);
    names->by_id = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return names;
}

void thread_names_destroy(struct thread_names *names)
{
    if (!names)
        return;
    g_hash_table_unref(names->by_id);
    g_free(names);
}

bool thread_names_read(struct thread_names *names, struct source *source, GError **error)
{
    AUTO(profile) stacks = profile_create();
    bool is_dump = format_detect(source, NULL) == &thread_dump_format;
    if ((!is_dump || thread_dump_read(source, stacks, names->by_id, error)) && source_check(source, error) &&
        (is_dump || fail(error, "it holds no HotSpot thread dump or javacore")))
        return true;
    g_prefix_error(error, "%s: ", source_name(source));
    return false;
}

static void name_lanes(const struct thread_names *names, struct profile *profile)
{
    struct timeline *timeline = profile_timeline(profile) ? profile_edit_timeline(profile) : NULL;
    for (lane_id lane = 0; timeline && lane < timeline_lane_count(timeline); lane++) {
        label_set_id labels = timeline_labels(timeline, lane);
        const char *tid = profile_label(profile, labels, LABEL_TID);
        const char *name = tid ? g_hash_table_lookup(names->by_id, tid) : NULL;
        if (name)
            timeline_set_labels(timeline, lane, profile_with_label(profile, labels, LABEL_THREAD, name));
    }
}

struct profile *thread_names_apply(const struct thread_names *names, const struct profile *profile,
                                   size_t *named_samples)
{
    struct profile *named = profile_create_like(profile);
    AUTO(copier) copier = copier_create(named, profile);
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    *named_samples = 0;
    for (size_t i = 0; i < count; i++) {
        struct sample sample = samples[i];
        const char *tid = profile_label(profile, sample.labels, LABEL_TID);
        const char *name = tid ? g_hash_table_lookup(names->by_id, tid) : NULL;
        sample.stack = copier_stack(copier, sample.stack);
        sample.labels = copier_labels(copier, sample.labels);
        if (name)
            sample.labels = profile_with_label(named, sample.labels, LABEL_THREAD, name);
        *named_samples += name != NULL;
        profile_add_sample(named, &sample);
    }
    timeline_copy(named, profile, (struct timeline_copying){.copier = copier});
    name_lanes(names, named);
    return named;
}
