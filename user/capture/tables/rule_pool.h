/* The unwind rules that all files share: each distinct rule has one place in an array, until the last file
 * that uses it has gone. */
#pragma once

#include "base/cleanup.h"
#include "include/unwind_tree.h"
#include "object/unwind_table.h"

struct rule_pool;

/* `rules` has UNWIND_MAX_RULES places, and must outlive the pool. */
struct rule_pool *rule_pool_create(struct unwind_rule *rules);
void rule_pool_destroy(struct rule_pool *pool);
DEFINE_AUTO(rule_pool, rule_pool_destroy)

/* The place of each of the table's rules, valid until the file is released. Those for which there is no room
 * get UNWIND_RULE_UNSUPPORTED, with a notice that names `path`. */
const uint32_t *rule_pool_hold(struct rule_pool *pool, uint32_t file, const char *path,
                               const struct unwind_table *table);
void rule_pool_release(struct rule_pool *pool, uint32_t file);
