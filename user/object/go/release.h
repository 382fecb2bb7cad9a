/* Which release of Go built a program, and where that release's runtime keeps what is read from outside. */
#pragma once

#include "object/go/table.h"

#define GO_VERSION_BYTES 48
#define GO_KNOWN_RELEASES "1.19 to 1.26"

/* Offsets in the runtime's g. */
struct go_release {
    uint16_t minor;
    uint16_t saved_link;
    uint16_t system_call_sp; /* and the pc after it */
    uint16_t top_sp;
    uint16_t status;
    uint16_t id;
    uint16_t wait_reason;
    uint16_t stops; /* trackingSeq, a byte that counts the times that it has stopped running */
    uint16_t start_pc;
    uint16_t labels;
};

/* Fills `version`, as in "go1.22.5", or with "" if the program does not say. NULL for a release not known. */
const struct go_release *go_release_of(const struct elf_image *image, char version[GO_VERSION_BYTES]);

static inline bool go_labels_are_slice(const struct go_release *release)
{
    return release->minor >= 24;
}

/* The flags by which the program's unwind rules lead to its labels; 0 if it can have none. */
uint32_t go_label_flags(const struct elf_image *image, const struct go_table *table);

/* The address of the slice of all goroutines, or 0. A stripped program has no symbol for it. */
uint64_t go_find_goroutines(const struct elf_image *image, const struct go_table *table);

/* The addresses of runtime.mbuckets and runtime.MemProfileRate, each 0 if it is not found. */
struct go_heap_places {
    uint64_t buckets, rate;
};

struct go_heap_places go_find_heap(const struct elf_image *image, const struct go_table *table);

/* The runtime's own words for why a goroutine waits, by number; for g_strfreev. NULL if they are not found.
 */
char **go_read_wait_reasons(const struct elf_image *image);
