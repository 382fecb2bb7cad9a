#include "process/address_space.h"

#include <string.h>

enum {
    /* Beyond this, the oldest are forgotten: /proc still has those that matter. */
    MAX_MAPPINGS = 16384,
    LIST_BYTES = 128, /* with malloc's own, and without the mappings */
};

/* A child has its parent's list until either changes it. What is learnt of a mapping's file holds for both.
 */
struct mapping_list {
    GArray *array;
    unsigned shares;
    size_t charged_bytes;
};

struct address_space {
    struct mapped_files *files;
    struct mapping_list *list;
    guint added_since_pruning;
    guint count_when_checked;
    bool has_absent;
    bool has_copies; /* or has had */
};

static void clear_mapping(void *mapping)
{
    mapped_file_release(((struct mapping *)mapping)->file);
}

static struct mapping *mapping_at(const struct address_space *space, guint index)
{
    return &g_array_index(space->list->array, struct mapping, index);
}

/* An array grows by doubling, and never shrinks. */
static void charge(const struct address_space *space)
{
    struct mapping_list *list = space->list;
    size_t bytes = LIST_BYTES + ((size_t)1 << g_bit_storage(list->array->len * sizeof(struct mapping)));
    memory_pool_recharge(mapped_files_pool(space->files), &list->charged_bytes,
                         MAX(bytes, list->charged_bytes));
}

static struct mapping_list *create_list(void)
{
    struct mapping_list *list = g_new(struct mapping_list, 1);
    *list = (struct mapping_list){g_array_new(FALSE, FALSE, sizeof(struct mapping)), .shares = 1};
    g_array_set_clear_func(list->array, clear_mapping);
    return list;
}

static void release_list(const struct address_space *space)
{
    struct mapping_list *list = space->list;
    if (--list->shares > 0)
        return;
    memory_pool_give_back(mapped_files_pool(space->files), list->charged_bytes);
    g_array_unref(list->array);
    g_free(list);
}

static void own_list(struct address_space *space)
{
    struct mapping_list *shared = space->list;
    if (shared->shares == 1)
        return;
    shared->shares--;
    space->list = create_list();
    g_array_append_vals(space->list->array, shared->array->data, shared->array->len);
    for (guint i = 0; i < shared->array->len; i++)
        mapped_file_share(mapping_at(space, i)->file);
    charge(space);
}

struct mapping *address_space_own(struct address_space *space, const struct mapping *mapping)
{
    guint index = (guint)(mapping - mapping_at(space, 0));
    own_list(space);
    return mapping_at(space, index);
}

struct address_space *address_space_create(struct mapped_files *files)
{
    struct address_space *space = g_new(struct address_space, 1);
    *space = (struct address_space){files, .list = create_list()};
    return space;
}

/* The child need not look for unmapped code that its parent has looked for. */
struct address_space *address_space_copy(const struct address_space *space)
{
    space->list->shares++;
    struct address_space *copy = g_new(struct address_space, 1);
    *copy = (struct address_space){space->files, space->list, .count_when_checked = space->count_when_checked,
                                   .has_copies = space->has_copies};
    return copy;
}

void address_space_clear(struct address_space *space)
{
    release_list(space);
    *space = (struct address_space){space->files, .list = create_list()};
}

void address_space_destroy(struct address_space *space)
{
    if (!space)
        return;
    release_list(space);
    g_free(space);
}

static struct mapping mapping_from_report(struct address_space *space, const struct mapping_report *report)
{
    struct mapping mapping = {
        .start = report->start,
        .end = report->end,
        .file_offset = report->file_offset,
        .since_ns = report->time_ns,
        .is_vdso = strcmp(report->file.path, "[vdso]") == 0,
        .is_shared = report->shared,
    };
    if (maps_a_private_file(report))
        mapping.file = mapped_files_acquire(space->files, &report->file);
    return mapping;
}

static bool says_the_same(const struct mapping *known, const struct mapping *fresh)
{
    return known->file == fresh->file && known->is_vdso == fresh->is_vdso &&
           known->is_shared == fresh->is_shared && known->is_copy == fresh->is_copy &&
           known->start <= fresh->start && known->end >= fresh->end &&
           (!known->file || known->start - known->file_offset == fresh->start - fresh->file_offset);
}

static bool overlap(const struct mapping *a, const struct mapping *b)
{
    return a->start < b->end && a->end > b->start;
}

static struct mapping *latest_overlapping(const struct address_space *space, const struct mapping *mapping)
{
    for (guint i = space->list->array->len; i-- > 0;) {
        if (overlap(mapping_at(space, i), mapping))
            return mapping_at(space, i);
    }
    return NULL;
}

/* A copy has the time of the sample that showed it. The memory that holds it may be reported with a later
 * one: by the very mmap or mprotect in which that sample was taken. */
static bool is_hidden_by_then(const struct address_space *space, const struct mapping *known,
                              const struct mapping *fresh)
{
    for (guint i = 0; fresh->is_copy && i < space->list->array->len; i++) {
        const struct mapping *other = mapping_at(space, i);
        if (overlap(other, fresh) && other->since_ns > known->since_ns && other->since_ns <= fresh->since_ns)
            return true;
    }
    return false;
}

static struct mapping *add_mapping(struct address_space *space, struct mapping mapping, bool from_proc)
{
    struct mapping *known = latest_overlapping(space, &mapping);
    /* JITs report the same memory again whenever they make it executable. */
    if (known && !known->absent_ns && says_the_same(known, &mapping) &&
        !is_hidden_by_then(space, known, &mapping)) {
        /* A scan that ran ahead of this report could give only its own time. */
        if (!from_proc && known->start == mapping.start && known->end == mapping.end &&
            mapping.since_ns < known->since_ns) {
            known = address_space_own(space, known);
            known->since_ns = mapping.since_ns;
        }
        clear_mapping(&mapping);
        return known;
    }
    if (from_proc && !known)
        mapping.since_ns = 0;
    if (known && (known->file || known->cover != COVERS_NOTHING))
        mapping.cover = COVERS_FILE;
    space->added_since_pruning += known != NULL;
    own_list(space);
    if (space->list->array->len == MAX_MAPPINGS)
        g_array_remove_range(space->list->array, 0, MAX_MAPPINGS / 2);
    g_array_append_val(space->list->array, mapping);
    charge(space);
    return mapping_at(space, space->list->array->len - 1);
}

struct mapping *address_space_add(struct address_space *space, const struct mapping_report *report)
{
    return add_mapping(space, mapping_from_report(space, report), false);
}

struct mapping *address_space_add_found(struct address_space *space, const struct mapping_report *line)
{
    return add_mapping(space, mapping_from_report(space, line), true);
}

const struct mapping *address_space_add_copy(struct address_space *space, struct mapping copy)
{
    struct mapping *added = address_space_own(space, add_mapping(space, copy, false));
    added->cover = COVERS_NOTHING;
    space->has_copies = true;
    return added;
}

struct mapping *address_space_find(const struct address_space *space, uint64_t address, int64_t time_ns)
{
    struct mapping *found = NULL;
    for (guint i = space->list->array->len; i-- > 0;) {
        struct mapping *mapping = mapping_at(space, i);
        /* A scan of /proc may have run ahead of the records, so the order of arrival is not that of time. */
        if (address >= mapping->start && address < mapping->end && mapping->since_ns <= time_ns &&
            (!found || mapping->since_ns > found->since_ns))
            found = mapping;
    }
    return found;
}

struct mapping *address_space_mappings(const struct address_space *space, size_t *count)
{
    *count = space->list->array->len;
    return (struct mapping *)space->list->array->data;
}

bool address_space_has_copies(const struct address_space *space)
{
    return space->has_copies;
}

bool address_space_has_grown(const struct address_space *space)
{
    return space->list->array->len > space->count_when_checked + space->count_when_checked / 4 + 32;
}

static bool shows(const struct address_space *present, const struct mapping *mapping)
{
    for (guint i = 0; i < present->list->array->len; i++) {
        const struct mapping *there = mapping_at(present, i);
        if (there->start < mapping->end && there->end > mapping->start &&
            (mapping->is_copy ||
             (there->file && there->file->reference.inode == mapping->file->reference.inode)))
            return true;
    }
    return false;
}

void address_space_check_maps(struct address_space *space, const struct maps *maps, int64_t now_ns)
{
    AUTO(address_space) present = address_space_create(space->files);
    for (size_t i = 0; i < maps->count; i++)
        if (!maps->lines[i].is_data)
            address_space_add_found(present, &maps->lines[i]);
    space->count_when_checked = 0;
    for (guint i = 0; i < space->list->array->len; i++) {
        struct mapping *mapping = mapping_at(space, i);
        /* A JIT's memory may be writable for the moment, and costs nothing to keep. */
        bool absent = mapping->file && !shows(present, mapping);
        if (absent && !mapping->absent_ns)
            address_space_own(space, mapping)->absent_ns = now_ns;
        space->has_absent |= absent;
        space->count_when_checked += !absent;
    }
}

static bool was_replaced(const struct address_space *space, guint index, int64_t time_ns)
{
    const struct mapping *old = mapping_at(space, index);
    for (guint i = index + 1; i < space->list->array->len; i++) {
        const struct mapping *newer = mapping_at(space, i);
        if (newer->start <= old->start && newer->end >= old->end && newer->since_ns <= time_ns &&
            newer->since_ns >= old->since_ns)
            return true;
    }
    return false;
}

void address_space_prune(struct address_space *space, int64_t time_ns)
{
    /* The search is quadratic, so it waits until there is a good deal to gain. */
    if (!space->has_absent && space->added_since_pruning < 8 + space->list->array->len / 4)
        return;
    space->added_since_pruning = 0;
    space->has_absent = false;
    for (guint i = space->list->array->len; i-- > 0;) {
        int64_t absent_ns = mapping_at(space, i)->absent_ns;
        if ((absent_ns && absent_ns < time_ns) || was_replaced(space, i, time_ns)) {
            own_list(space);
            g_array_remove_index(space->list->array, i);
        } else if (absent_ns) {
            space->has_absent = true;
        }
    }
}
