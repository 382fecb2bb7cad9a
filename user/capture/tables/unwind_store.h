/* Unwind tables in the kernel's maps: rules shared by all files, and each file's rows as a tree. */
#pragma once

#include "capture/load/programs.h"
#include "capture/load/walkers.h"
#include "include/runtime/interpreter.h"
#include "object/unwind_table.h"

struct unwind_store;

struct unwind_store *unwind_store_create(struct capture_bpf *skeleton, struct walkers *walkers,
                                         const struct limits *limits, GError **error);
void unwind_store_destroy(struct unwind_store *store);

size_t unwind_store_count_nodes(const struct unwind_table *table);
/* As far as both the map and the tables' pool allow. */
size_t unwind_store_free_nodes(const struct unwind_store *store);
/* The part of the tables' pool that neither hearth nor the kernel has allocated. */
size_t unwind_store_unspent_bytes(const struct unwind_store *store);

/* Sets the place's levels. The caller has seen to the room. The file holds its rules until it is removed;
 * where it has more than its share of them, walks stop, with a notice that names `path`. */
bool unwind_store_put(struct unwind_store *store, struct file_table *place, const char *path,
                      const struct unwind_table *table, GError **error);
/* It is removed with the file's table. The first one of an interpreter has its heap walker loaded. */
bool unwind_store_put_interpreter(struct unwind_store *store, uint32_t file,
                                  const struct interpreter_layout *layout, GError **error);
void unwind_store_remove(struct unwind_store *store, uint32_t file, size_t node_count);

/* Lets the walker find an image, or a copy of its code. */
bool unwind_store_publish(struct unwind_store *store, const struct file_identity *identity,
                          const struct file_image *image, GError **error);
void unwind_store_withdraw(struct unwind_store *store, const struct file_identity *identity);
bool unwind_store_put_copy(struct unwind_store *store, const struct mapping_key *key,
                           const struct code_copy *copy, GError **error);

/* A copy that lasts until the next call, or NULL. */
const struct unwind_node *unwind_store_node(struct unwind_store *store, uint32_t file, uint32_t node);
const struct unwind_rule *unwind_store_rule(const struct unwind_store *store, uint32_t rule);
