/* Go's own samples of its heap, which are counted in a list of buckets: one for each stack and size. */
#pragma once

#include "base/memory_pool.h"
#include "include/capture_types.h"
#include "runtime/go/record.h"

struct go_amount {
    uint64_t count, bytes;
};

/* The words last for the visit. There is one for each call, inlined or not, innermost first. */
struct go_heap_site {
    const __u64 *words; /* NULL if they could not be read or kept */
    size_t depth;
    enum walk_end end;
    struct go_amount allocated; /* since the last report */
    struct go_amount in_use;    /* as of the last collection that the runtime has published */
};

typedef void go_heap_visitor(const struct go_heap_site *site, void *data);

enum go_heap_outcome {
    GO_HEAP_READ,
    GO_HEAP_SWITCHED_OFF,
    GO_HEAP_UNREADABLE, /* with errno */
    GO_HEAP_TOO_LARGE,  /* or endless; only the buckets that were known before have been read */
};

struct go_heap;

/* Takes over `memory`. `bias` is what the dynamic linker added to the object's addresses. Unless the process
 * `is_new`, what the first look finds is left out. */
struct go_heap *go_heap_create(struct go_heap_places places, uint64_t bias, struct process_memory *memory,
                               bool is_new, struct memory_pool *pool);
void go_heap_destroy(struct go_heap *heap);
DEFINE_AUTO(go_heap, go_heap_destroy)

/* What was allocated since the last look is reported only if it `counts`. With no object, no call is known.
 */
enum go_heap_outcome go_heap_look(struct go_heap *heap, struct object_file *object, bool counts);
/* About how much CPU time the last look took. */
int64_t go_heap_cost_ns(const struct go_heap *heap);
/* Reads nothing, so it also serves once the process has gone. `file` is the object's number in the words. */
void go_heap_report(struct go_heap *heap, uint32_t file, go_heap_visitor *visit, void *data);
