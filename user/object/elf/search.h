/* Finds an ELF image inside another file: a library that is stored uncompressed in an archive, or appended to
 * its launcher, and mapped from there. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool elf_begins_at(int fd, uint64_t offset);

/* A stretch of a file in which no image begins. A JIT may map one file at thousands of offsets, and each
 * search then skips what the last one went through. It starts as all zero. */
struct elf_free_range {
    uint64_t start, end;
};

/* The start of the nearest image before a mapping's offset that has code in the mapping. */
bool elf_search_before(int fd, uint64_t mapped_offset, uint64_t mapped_size,
                       struct elf_free_range *free_range, uint64_t *start);
