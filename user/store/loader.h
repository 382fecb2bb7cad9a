/* Brings the dictionary's entries into a profile, each at most once, within one transaction. An entry that is
 * missing or makes no sense fails the transaction. */
#pragma once

#include "store/dictionary.h"

struct loader;

struct loader *loader_create(struct database *database, struct profile *into);
void loader_destroy(struct loader *loader);
DEFINE_AUTO(loader, loader_destroy)

size_t loader_memory_bytes(const struct loader *loader);

/* Reads the marked stacks in one pass over their table, as many as fit in `max_bytes`, and holds them for
 * loader_stack in place of those read ahead before. */
void loader_read_ahead(struct loader *loader, const struct id_map *stacks, size_t max_bytes);

/* Has the processor fetch what loader_stack will need. Call it for a batch of stacks first. */
void loader_prefetch(const struct loader *loader, uint64_t stack);

/* Without reading ahead, fastest in rising order. */
stack_id loader_stack(struct loader *loader, uint64_t id);
label_set_id loader_labels(struct loader *loader, uint64_t id);
