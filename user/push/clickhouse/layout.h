/* What a server says of its tables and of its clusters. */
#pragma once

#include "push/clickhouse/clickhouse.h"

enum table_kind {
    TABLE_ABSENT, /* or hidden from this user */
    TABLE_UNREPLICATED,
    TABLE_REPLICATED,
    TABLE_DISTRIBUTED,
};

struct table_state {
    enum table_kind kind;
    uint64_t ttl_s; /* the interval of a TTL as hearth sets them, or 0 */
};

struct layout {
    GHashTable *tables; /* struct table_state, by name */
    char *cluster;      /* that `windows` is distributed over, or NULL */
};

struct layout *layout_read(struct clickhouse *server, GError **error);
void layout_destroy(struct layout *layout);
DEFINE_AUTO(layout, layout_destroy)

struct table_state layout_find(const struct layout *layout, const char *name, const char *suffix);

struct shard {
    uint64_t replicas;
    bool is_local; /* 18.16 says so of every shard that has a server on the same host */
};

/* Of struct shard; never empty. */
GArray *layout_read_shards(struct clickhouse *server, const char *cluster, GError **error);
uint64_t layout_count_servers(const GArray *shards);

/* Sets `*cluster` to one that has this server and another, or to NULL. */
bool layout_find_cluster(struct clickhouse *server, char **cluster, GError **error);

/* `text` with each of the server's macros, such as {shard}, replaced. */
char *layout_expand_macros(struct clickhouse *server, const char *text, GError **error);

struct partition {
    uint32_t date; /* YYYYMMDD, or 0 in a table that is all one partition */
    uint64_t bytes;
};

/* This server's own, in order: of struct partition. */
GArray *layout_read_partitions(struct clickhouse *server, const char *name, const char *suffix,
                               GError **error);
