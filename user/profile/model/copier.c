#include "profile/model/copier.h"

enum table {
    STRINGS,
    FRAMES,
    STACKS,
    LABEL_SETS,
    TABLES,
};

struct copier {
    struct profile *into;
    const struct profile *from;
    GArray *copies[TABLES];        /* by old number: the new one plus one, or 0 */
    const GPtrArray *replacements; /* or NULL */
    bool drops_addresses;
};

struct copier *copier_create(struct profile *into, const struct profile *from)
{
    struct copier *copier = g_new(struct copier, 1);
    *copier = (struct copier){.into = into, .from = from};
    for (enum table table = 0; table < TABLES; table++)
        copier->copies[table] = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    return copier;
}

void copier_destroy(struct copier *copier)
{
    if (!copier)
        return;
    for (enum table table = 0; table < TABLES; table++)
        g_array_unref(copier->copies[table]);
    g_free(copier);
}

void copier_replace_frames(struct copier *copier, const GPtrArray *replacements)
{
    copier->replacements = replacements;
}

void copier_drop_named_addresses(struct copier *copier)
{
    copier->drops_addresses = true;
}

static uint32_t *copy_of(struct copier *copier, enum table table, uint32_t id)
{
    if (id >= copier->copies[table]->len)
        g_array_set_size(copier->copies[table], id + 1);
    return &g_array_index(copier->copies[table], uint32_t, id);
}

string_id copier_string(struct copier *copier, string_id id)
{
    uint32_t *copy = copy_of(copier, STRINGS, id);
    if (!*copy)
        *copy = profile_intern(copier->into, profile_string(copier->from, id)) + 1;
    return *copy - 1;
}

frame_id copier_frame(struct copier *copier, frame_id id)
{
    uint32_t *copy = copy_of(copier, FRAMES, id);
    if (!*copy) {
        struct frame frame = *profile_frame(copier->from, id);
        frame.name = copier_string(copier, frame.name);
        frame.signature = copier_string(copier, frame.signature);
        frame.file = copier_string(copier, frame.file);
        frame.module = copier_string(copier, frame.module);
        frame.build_id = copier_string(copier, frame.build_id);
        if (copier->drops_addresses && !(frame.flags & FRAME_UNNAMED)) {
            frame.address = 0;
            frame.flags &= ~FRAME_LINKED;
        }
        *copy = profile_add_frame(copier->into, &frame) + 1;
    }
    return *copy - 1;
}

/* What stands for the frame in a stack. */
static const frame_id *replacement_of(const struct copier *copier, const frame_id *frame, size_t *count)
{
    const GPtrArray *all = copier->replacements;
    const GArray *frames = all && *frame < all->len ? all->pdata[*frame] : NULL;
    *count = frames ? frames->len : 1;
    return frames ? (const frame_id *)frames->data : frame;
}

stack_id copier_stack(struct copier *copier, stack_id id)
{
    uint32_t *copy = copy_of(copier, STACKS, id);
    if (!*copy) {
        size_t old_depth, depth = 0, count;
        const frame_id *old = profile_stack(copier->from, id, &old_depth);
        for (size_t i = 0; i < old_depth; i++, depth += count)
            replacement_of(copier, old + i, &count);
        g_autofree frame_id *frames = g_new(frame_id, depth);
        for (size_t i = 0, at = 0; i < old_depth; i++) {
            const frame_id *replacement = replacement_of(copier, old + i, &count);
            for (size_t j = 0; j < count; j++)
                frames[at++] = copier_frame(copier, replacement[j]);
        }
        *copy = profile_add_stack(copier->into, frames, depth) + 1;
    }
    return *copy - 1;
}

label_set_id copier_labels(struct copier *copier, label_set_id id)
{
    uint32_t *copy = copy_of(copier, LABEL_SETS, id);
    if (!*copy) {
        size_t count;
        const struct label *old = profile_labels(copier->from, id, &count);
        g_autofree struct label *labels = g_new(struct label, count);
        for (size_t i = 0; i < count; i++) {
            labels[i].key = copier_string(copier, old[i].key);
            labels[i].value = copier_string(copier, old[i].value);
        }
        *copy = profile_add_labels(copier->into, labels, count) + 1;
    }
    return *copy - 1;
}
