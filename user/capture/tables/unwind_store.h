/* Unwind tables in the kernel's maps: rules shared by all files, and each file's rows as a tree. */
#pragma once

#include "capture/load/programs.h"
#include "object/unwind_table.h"

struct unwind_store;

struct unwind_store *unwind_store_create(struct capture_bpf *skeleton, uint32_t node_limit, GError **error);
void unwind_store_destroy(struct unwind_store *store);

/* The table as an array of nodes, the root first; empty for a table with no rows. The file holds its rules
 * until it is removed. Where it has more than its share of them, walks stop, with a notice that names `path`.
 */
GPtrArray *unwind_store_build_tree(struct unwind_store *store, uint32_t file, const char *path,
                                   const struct unwind_table *table, uint32_t *levels);

bool unwind_store_has_room(const struct unwind_store *store, size_t node_count);
bool unwind_store_put(struct unwind_store *store, uint32_t file, const GPtrArray *nodes, GError **error);
void unwind_store_remove(struct unwind_store *store, uint32_t file, size_t node_count);

/* Lets the walker find an image, or a copy of its code. */
bool unwind_store_publish(struct unwind_store *store, const struct file_identity *identity,
                          const struct file_image *image, GError **error);
void unwind_store_withdraw(struct unwind_store *store, const struct file_identity *identity);
bool unwind_store_put_copy(struct unwind_store *store, const struct mapping_key *key,
                           const struct code_copy *copy, GError **error);

/* A copy, for g_free, or NULL. */
struct unwind_node *unwind_store_fetch(const struct unwind_store *store, uint32_t file, uint32_t node);
const struct unwind_rule *unwind_store_rule(const struct unwind_store *store, uint32_t rule);
