#include "process/address_space.h"

#include <string.h>

/* Beyond this, the oldest are forgotten: /proc still has those that matter. */
enum {
    MAX_MAPPINGS = 16384
};

struct address_space {
    struct mapped_files *files;
    GArray *mappings;
    guint added_since_pruning;
    guint count_when_checked;
    bool has_absent;
};

static void clear_mapping(void *mapping)
{
    mapped_file_release(((struct mapping *)mapping)->file);
}

static struct mapping *mapping_at(const struct address_space *space, guint index)
{
    return &g_array_index(space->mappings, struct mapping, index);
}

struct address_space *address_space_create(struct mapped_files *files)
{
    struct address_space *space = g_new0(struct address_space, 1);
    space->files = files;
    space->mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
    g_array_set_clear_func(space->mappings, clear_mapping);
    return space;
}

struct address_space *address_space_copy(const struct address_space *space)
{
    struct address_space *copy = address_space_create(space->files);
    g_array_append_vals(copy->mappings, space->mappings->data, space->mappings->len);
    for (guint i = 0; i < copy->mappings->len; i++)
        mapped_file_share(mapping_at(copy, i)->file);
    return copy;
}

void address_space_destroy(struct address_space *space)
{
    if (!space)
        return;
    g_array_unref(space->mappings);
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
    };
    if (maps_a_private_file(report))
        mapping.file = mapped_files_acquire(space->files, &report->file);
    return mapping;
}

static bool says_the_same(const struct mapping *known, const struct mapping *fresh)
{
    return known->file == fresh->file && known->is_vdso == fresh->is_vdso &&
           known->is_copy == fresh->is_copy && known->start <= fresh->start && known->end >= fresh->end &&
           (!known->file || known->start - known->file_offset == fresh->start - fresh->file_offset);
}

static struct mapping *latest_overlapping(const struct address_space *space, const struct mapping *mapping)
{
    for (guint i = space->mappings->len; i-- > 0;) {
        if (mapping_at(space, i)->start < mapping->end && mapping_at(space, i)->end > mapping->start)
            return mapping_at(space, i);
    }
    return NULL;
}

static struct mapping *add_mapping(struct address_space *space, struct mapping mapping, bool from_proc)
{
    struct mapping *known = latest_overlapping(space, &mapping);
    /* JITs report the same memory again whenever they make it executable. */
    if (known && !known->absent_ns && says_the_same(known, &mapping)) {
        /* A scan that ran ahead of this report could give only its own time. */
        if (!from_proc && known->start == mapping.start && known->end == mapping.end)
            known->since_ns = MIN(known->since_ns, mapping.since_ns);
        clear_mapping(&mapping);
        return known;
    }
    if (from_proc && !known)
        mapping.since_ns = 0;
    mapping.covers_file = known && (known->file || known->covers_file);
    if (space->mappings->len == MAX_MAPPINGS)
        g_array_remove_range(space->mappings, 0, MAX_MAPPINGS / 2);
    g_array_append_val(space->mappings, mapping);
    space->added_since_pruning += known != NULL;
    return mapping_at(space, space->mappings->len - 1);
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
    struct mapping *added = add_mapping(space, copy, false);
    added->covers_file = false;
    return added;
}

struct mapping *address_space_find(const struct address_space *space, uint64_t address, int64_t time_ns)
{
    struct mapping *found = NULL;
    for (guint i = space->mappings->len; i-- > 0;) {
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
    *count = space->mappings->len;
    return (struct mapping *)space->mappings->data;
}

bool address_space_has_copies(const struct address_space *space)
{
    for (guint i = 0; i < space->mappings->len; i++)
        if (mapping_at(space, i)->is_copy)
            return true;
    return false;
}

bool address_space_has_grown(const struct address_space *space)
{
    return space->mappings->len > space->count_when_checked + space->count_when_checked / 4 + 32;
}

static bool shows(const struct address_space *present, const struct mapping *mapping)
{
    for (guint i = 0; i < present->mappings->len; i++) {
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
    for (guint i = 0; i < space->mappings->len; i++) {
        struct mapping *mapping = mapping_at(space, i);
        /* A JIT's memory may be writable for the moment, and costs nothing to keep. */
        bool absent = mapping->file && !shows(present, mapping);
        if (absent && !mapping->absent_ns)
            mapping->absent_ns = now_ns;
        space->has_absent |= absent;
        space->count_when_checked += !absent;
    }
}

static bool was_replaced(const struct address_space *space, guint index, int64_t time_ns)
{
    const struct mapping *old = mapping_at(space, index);
    for (guint i = index + 1; i < space->mappings->len; i++) {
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
    if (!space->has_absent && space->added_since_pruning < 8 + space->mappings->len / 4)
        return;
    space->added_since_pruning = 0;
    space->has_absent = false;
    for (guint i = space->mappings->len; i-- > 0;) {
        int64_t absent_ns = mapping_at(space, i)->absent_ns;
        if ((absent_ns && absent_ns < time_ns) || was_replaced(space, i, time_ns))
            g_array_remove_index(space->mappings, i);
        else if (absent_ns)
            space->has_absent = true;
    }
}
