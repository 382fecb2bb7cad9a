#include "import/bundle/maps.h"

#include "base/notice.h"
#include "profile/model/copier.h"
#include "profile/model/outline.h"
#include "runtime/perf_map/lines.h"
#include "runtime/perf_map/names.h"

enum {
    MAX_KEPT_BYTES = 1 << 30,
    CHUNK_BYTES = 1 << 20,
};

struct bundle_maps {
    GHashTable *texts; /* name to GByteArray */
    size_t kept_bytes;
};

struct wanted {
    uint64_t address;
    frame_id frame;
};

struct bundle_maps *bundle_maps_create(void)
{
    struct bundle_maps *maps = g_new0(struct bundle_maps, 1);
    maps->texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_byte_array_unref);
    return maps;
}

void bundle_maps_destroy(struct bundle_maps *maps)
{
    if (!maps)
        return;
    g_hash_table_unref(maps->texts);
    g_free(maps);
}

bool bundle_maps_add(struct bundle_maps *maps, const char *name, struct source *source, GError **error)
{
    GByteArray *text = g_byte_array_new();
    g_hash_table_insert(maps->texts, g_strdup(name), text);
    for (struct substring ahead; (ahead = source_peek(source, CHUNK_BYTES)).length;) {
        if (maps->kept_bytes + ahead.length > MAX_KEPT_BYTES) {
            notice("%s is not used, since the archive's perf maps pass the limit of 1 GiB", name);
            g_hash_table_remove(maps->texts, name);
            return true;
        }
        g_byte_array_append(text, (const guint8 *)ahead.text, (guint)ahead.length);
        maps->kept_bytes += ahead.length;
        source_consume(source, ahead.length, 0);
    }
    return source_check(source, error);
}

static int compare_wanted(const void *a, const void *b)
{
    uint64_t left = ((const struct wanted *)a)->address, right = ((const struct wanted *)b)->address;
    return (left > right) - (left < right);
}

/* The profile's unnamed frames, by the name of their module: arrays of struct wanted. */
static GHashTable *list_wanted(const struct profile *profile)
{
    GHashTable *by_map = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_array_unref);
    for (frame_id id = 0; id < profile_frame_count(profile); id++) {
        const struct frame *frame = profile_frame(profile, id);
        char *slash = strrchr(profile_string(profile, frame->module), '/');
        if (!(frame->flags & FRAME_UNNAMED) || !slash)
            continue;
        if (!g_hash_table_contains(by_map, slash + 1))
            g_hash_table_insert(by_map, slash + 1, g_array_new(FALSE, FALSE, sizeof(struct wanted)));
        g_array_append_vals(g_hash_table_lookup(by_map, slash + 1), &(struct wanted){frame->address, id}, 1);
    }
    return by_map;
}

/* Sets `names[frame]` for each wanted address that a line covers. A later line wins. */
static void look_up(const GByteArray *text, GArray *list, struct substring *names)
{
    g_array_sort(list, compare_wanted);
    const struct wanted *wanted = (const struct wanted *)list->data;
    struct perf_map_line line;
    for (const char *at = (const char *)text->data, *end = at + text->len;
         perf_map_next_line(&at, end, &line);) {
        guint first = 0;
        for (guint count = list->len; count > 0;) {
            guint half = count / 2;
            bool is_below = wanted[first + half].address < line.start;
            first += is_below ? half + 1 : 0;
            count = is_below ? count - half - 1 : half;
        }
        for (; first < list->len && wanted[first].address < line.end; first++)
            names[wanted[first].frame] = (struct substring){line.name, line.name_length};
    }
}

static stack_id rename_stack(struct profile *into, struct copier *copier, const frame_id *frames,
                             size_t depth, const struct substring *names)
{
    g_autoptr(GArray) renamed = g_array_new(FALSE, FALSE, sizeof(frame_id));
    for (size_t i = depth; i > 0; i--) {
        struct substring name = names[frames[i - 1]];
        g_autofree char *text = name.length ? g_strndup(name.text, name.length) : NULL;
        if (text)
            perf_map_add_frames(into, text, renamed);
        else
            g_array_append_vals(renamed, &(frame_id){copier_frame(copier, frames[i - 1])}, 1);
    }
    g_autofree frame_id *outermost_first = g_new(frame_id, renamed->len + 1);
    for (guint i = 0; i < renamed->len; i++)
        outermost_first[i] = g_array_index(renamed, frame_id, renamed->len - 1 - i);
    return profile_add_stack(into, outermost_first, renamed->len);
}

struct profile *bundle_maps_apply(const struct bundle_maps *maps, const struct profile *profile)
{
    g_autofree struct substring *names = g_new0(struct substring, profile_frame_count(profile) + 1);
    g_autoptr(GHashTable) by_map = list_wanted(profile);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, by_map);
    for (void *name, *list; g_hash_table_iter_next(&iterator, &name, &list);) {
        const GByteArray *text = g_hash_table_lookup(maps->texts, name);
        if (text && text->len)
            look_up(text, list, names);
    }

    struct profile *named = profile_create_like(profile);
    AUTO(copier) copier = copier_create(named, profile);
    size_t count, depth;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t i = 0; i < count; i++) {
        struct sample sample = samples[i];
        const frame_id *frames = profile_stack(profile, sample.stack, &depth);
        sample.stack = rename_stack(named, copier, frames, depth, names);
        sample.labels = copier_labels(copier, sample.labels);
        profile_add_sample(named, &sample);
    }
    return named;
}
