#include "push/file_layout.h"

#include <string.h>

#include "profile/model/copier.h"
#include "store/query.h"

#define NO_FILE G_MAXUINT

struct group {
    char *name;
    int64_t total;
    guint file;
};

static void group_free(void *group)
{
    g_free(((struct group *)group)->name);
    g_free(group);
}

/* With `everywhere` as the value of every key, unless it is NULL. */
static char *name_of(const struct file_split *split, label_set_id id, const char *everywhere)
{
    GString *name = g_string_new(NULL);
    for (char **key = split->layout->split_keys; key && *key; key++) {
        g_string_append_printf(name, "%s%s=", name->len ? "," : "", *key);
        for (const char *at = everywhere ? everywhere : profile_label(split->profile, id, *key); at && *at;
             at++) {
            if (g_ascii_isalnum(*at) || strchr("_.-", *at))
                g_string_append_c(name, *at);
            else
                g_string_append_printf(name, "%%%02X", (unsigned char)*at);
        }
    }
    return g_string_free(name, FALSE);
}

static int heaviest_first(const void *left, const void *right)
{
    const struct group *a = *(struct group *const *)left, *b = *(struct group *const *)right;
    return a->total == b->total ? strcmp(a->name, b->name) : a->total > b->total ? -1 : 1;
}

/* Fills `group_of`, by label set. */
static GPtrArray *find_groups(const struct file_split *split, struct group **group_of)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func(group_free);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    enum measure measure = profile_event(split->profile, split->event)->default_measure;
    size_t count;
    const struct sample *samples = profile_samples(split->profile, &count);
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        if (sample->event != split->event || !sample->values[measure])
            continue;
        struct group **group = &group_of[sample->labels];
        g_autofree char *name = *group ? NULL : name_of(split, sample->labels, NULL);
        *group = name ? g_hash_table_lookup(by_name, name) : *group;
        if (!*group) {
            *group = g_new0(struct group, 1);
            (*group)->name = g_steal_pointer(&name);
            g_hash_table_insert(by_name, (*group)->name, *group);
            g_ptr_array_add(groups, *group);
        }
        (*group)->total = add_saturating((*group)->total, sample->values[measure]);
    }
    g_ptr_array_sort(groups, heaviest_first);
    return groups;
}

struct file_split *file_split_create(const struct file_layout *layout, const struct profile *profile,
                                     event_id event)
{
    uint32_t set_count = profile_label_set_count(profile);
    struct file_split *split = g_new(struct file_split, 1);
    *split = (struct file_split){layout, profile, event, g_ptr_array_new_with_free_func(g_free),
                                 g_new(guint, set_count)};
    g_autofree struct group **group_of = g_new0(struct group *, set_count);
    g_autoptr(GPtrArray) groups = find_groups(split, group_of);
    g_autofree char *others = name_of(split, 0, STORE_OTHER);
    for (guint i = 0; i < groups->len; i++) {
        struct group *group = groups->pdata[i];
        const char *name = groups->len <= MOST_SPLIT_FILES || i + 1 < MOST_SPLIT_FILES ? group->name : others;
        if (!g_ptr_array_find_with_equal_func(split->names, name, g_str_equal, &group->file)) {
            group->file = split->names->len;
            g_ptr_array_add(split->names, g_strdup(name));
        }
    }
    for (label_set_id id = 0; id < set_count; id++)
        split->file_of[id] = group_of[id] ? group_of[id]->file : NO_FILE;
    return split;
}

void file_split_destroy(struct file_split *split)
{
    if (!split)
        return;
    g_ptr_array_unref(split->names);
    g_free(split->file_of);
    g_free(split);
}

static void append_frame(GArray *frames, struct profile *into, const char *name)
{
    frame_id frame = profile_add_named_frame(into, name, FRAME_MARKER);
    g_array_append_val(frames, frame);
}

/* The process follows the chosen labels, unless it is one of them. A label that is absent still has a frame,
 * so that each key has its place in every line. */
static void append_lead(GArray *frames, struct profile *into, const struct file_split *split, label_set_id id)
{
    char **keys = split->layout->lead_keys;
    for (char **key = keys; key && *key; key++) {
        const char *value = profile_label(split->profile, id, *key);
        g_autofree char *absent = value ? NULL : g_strdup_printf("[no %s]", *key);
        append_frame(frames, into, value ? value : absent);
    }
    const char *process = profile_label(split->profile, id, LABEL_PROCESS);
    if (process && !(keys && g_strv_contains((const char *const *)keys, LABEL_PROCESS)))
        append_frame(frames, into, process);
}

struct profile *file_split_profile(const struct file_split *split, guint file)
{
    struct profile *into = profile_create();
    event_id event = profile_add_event(into, profile_event(split->profile, split->event));
    AUTO(copier) copier = copier_create(into, split->profile);
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
    size_t count, depth;
    const struct sample *samples = profile_samples(split->profile, &count);
    for (size_t i = 0; i < count; i++) {
        struct sample sample = samples[i];
        if (sample.event != split->event || split->file_of[sample.labels] != file)
            continue;
        append_lead(g_array_set_size(frames, 0), into, split, sample.labels);
        const frame_id *own = profile_stack(split->profile, sample.stack, &depth);
        for (size_t at = 0; at < depth; at++)
            g_array_append_vals(frames, &(frame_id){copier_frame(copier, own[at])}, 1);
        sample.stack = frames->len ? profile_add_stack(into, (frame_id *)frames->data, frames->len) : 0;
        sample.event = event;
        sample.labels = sample.window = 0;
        profile_add_sample(into, &sample);
    }
    return into;
}
