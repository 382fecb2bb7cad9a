/* Brings the dictionary's entries into a profile, each at most once, within one transaction. An entry that is
 * missing or makes no sense fails the transaction. */
#pragma once

#include "store/dictionary.h"

struct loader;

struct loader *loader_create(struct database *database, struct profile *into);
void loader_destroy(struct loader *loader);
DEFINE_AUTO(loader, loader_destroy)

/* Fastest in rising order. */
stack_id loader_stack(struct loader *loader, uint64_t id);
label_set_id loader_labels(struct loader *loader, uint64_t id);
