/* A process's executable mappings over time. The kernel reports no unmapping, and none is needed: code that
 * ran at some moment lay in the latest mapping that had covered its address by then. */
#pragma once

#include "process/maps.h"

/* Whether a mapping has taken the place of a file's code, and may be a copy of that. */
enum mapping_cover {
    COVERS_NOTHING, /* or the question is settled */
    COVERS_FILE,
    COVERS_FILE_UNREADABLY, /* it could not be read when it was to be compared with that code */
};

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    int64_t since_ns;         /* on the monotonic clock; 0 for one that was found in /proc */
    int64_t absent_ns;        /* when /proc was found not to show it; 0 until then */
    struct mapped_file *file; /* NULL for anonymous and shared memory */
    bool is_vdso;
    bool is_shared;
    bool has_right_file; /* no namesake of `file` is left to look for */
    bool is_copy;        /* the memory is a copy of this part of `file`, and no mapping of it */
    enum mapping_cover cover;
};

struct address_space;

struct address_space *address_space_create(struct mapped_files *files);
/* The two share their mappings until either changes. */
struct address_space *address_space_copy(const struct address_space *space);
/* Forgets all mappings. */
void address_space_clear(struct address_space *space);
void address_space_destroy(struct address_space *space);
DEFINE_AUTO(address_space, address_space_destroy)

/* The result, like every pointer to a mapping, lasts until the space next changes. */
struct mapping *address_space_add(struct address_space *space, const struct mapping_report *report);

/* Adds a line of /proc/PID/maps, unless the space has it. */
struct mapping *address_space_add_found(struct address_space *space, const struct mapping_report *line);
/* Takes over the mapping's share of its file. */
const struct mapping *address_space_add_copy(struct address_space *space, struct mapping copy);

struct mapping *address_space_find(const struct address_space *space, uint64_t address, int64_t time_ns);

/* One of the space's mappings, for a change that does not hold for those that share it. */
struct mapping *address_space_own(struct address_space *space, const struct mapping *mapping);

/* Or has had. */
bool address_space_has_copies(const struct address_space *space);

/* Oldest first. */
struct mapping *address_space_mappings(const struct address_space *space, size_t *count);

/* Whether so much has been added that some of it has probably been unmapped. */
bool address_space_has_grown(const struct address_space *space);
/* Notes which mappings /proc/PID/maps no longer shows. */
void address_space_check_maps(struct address_space *space, const struct maps *maps, int64_t now_ns);

/* Forgets the mappings that had been wholly replaced, or found absent, by that time. */
void address_space_prune(struct address_space *space, int64_t time_ns);
