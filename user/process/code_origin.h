/* Finds the file that some memory is a copy of. To get huge pages, a program may copy its code to anonymous
 * memory, a memfd or hugetlbfs, and put the copy where the code was. A JIT's code may come to lie at such an
 * address too, so the place only suggests a file, and the bytes decide. */
#pragma once

#include "process/code_likeness.h"

struct origin_search {
    struct mapped_files *files;
    pid_t pid; /* 0 if the process has gone */
    uint64_t start;
    uint64_t end;
    const struct code_sample *sample; /* or NULL */
    /* Other code of the process is proven to be a copy. Where no byte can be compared, because it has gone,
     * it is then enough that the range has the very bounds of a file's code. */
    bool is_proven_mover;
    bool has_compared_bytes; /* set by the search */
};

/* False if the maps alone show that code_origin_in_maps would find nothing, as for nearly every mapping. */
bool code_origin_is_likely(const struct origin_search *search, const struct maps *maps);

/* Each of these gives `*copy` the part of the range that is a file's code, with a share of that file. */

/* The file is one that was mapped there before, or still is as far as the space knows. */
bool code_origin_in_history(struct origin_search *search, const struct address_space *space,
                            struct mapping *copy);
/* The file is the one whose later segments follow the range, or else the process's program. */
bool code_origin_in_maps(struct origin_search *search, const struct maps *maps, struct mapping *copy);

/* Whether an open file is all of an ELF file, and not just a copy of its first pages. */
bool code_origin_is_whole(struct mapped_file *file);
