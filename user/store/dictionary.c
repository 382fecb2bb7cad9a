#include "store/dictionary.h"

#include <string.h>
#include <xxhash.h>

#include "base/reader.h"
#include "base/varint.h"
#include "store/query.h"

enum {
    RECENT_SETS = 1 << 14,
    RECENT_WAYS = 2,
    FRAME_STRINGS = 5,
    /* Beside its data: the rest of its row, its place in the index, and the slack in their pages. */
    ENTRY_OVERHEAD_BYTES = 32,
};

#define TABLE_SQL(name)                                                                                      \
    {                                                                                                        \
        .find = "SELECT id FROM " name " WHERE hash = ?1 AND data = ?2",                                     \
        .insert = "INSERT INTO " name " (hash, data) VALUES (?1, ?2)",                                       \
        .scan = "SELECT id, data, hash FROM " name " WHERE id >= ?1 ORDER BY id",                            \
        .remove = "DELETE FROM " name " WHERE id = ?1",                                                      \
    }

static const struct {
    const char *find, *insert, *scan, *remove;
} table_sql[DICTIONARY_TABLES] = {
    [DICTIONARY_STACKS] = TABLE_SQL("stacks"),
    [DICTIONARY_LABEL_SETS] = TABLE_SQL("label_sets"),
    [DICTIONARY_FRAMES] = TABLE_SQL("frames"),
    [DICTIONARY_STRINGS] = TABLE_SQL("strings"),
};

struct recent {
    XXH128_hash_t hash;
    uint64_t id;
};

struct dictionary {
    struct database *database;
    const struct profile *profile;
    GArray *ids[DICTIONARY_TABLES];      /* by the profile's number; 0 until known */
    GString *entries[DICTIONARY_TABLES]; /* the one being encoded */
    int64_t *room_bytes;                 /* of the present call */
    int64_t label_sets;                  /* how many are stored; 0 until counted */
    struct recent recent[RECENT_SETS][RECENT_WAYS];
};

struct dictionary *dictionary_create(struct database *database)
{
    struct dictionary *dictionary = g_new0(struct dictionary, 1);
    dictionary->database = database;
    for (enum dictionary_table table = 0; table < DICTIONARY_TABLES; table++) {
        dictionary->ids[table] = g_array_new(FALSE, TRUE, sizeof(uint64_t));
        dictionary->entries[table] = g_string_new(NULL);
    }
    return dictionary;
}

void dictionary_destroy(struct dictionary *dictionary)
{
    if (!dictionary)
        return;
    for (enum dictionary_table table = 0; table < DICTIONARY_TABLES; table++) {
        g_array_unref(dictionary->ids[table]);
        g_string_free(dictionary->entries[table], TRUE);
    }
    g_free(dictionary);
}

void dictionary_forget(struct dictionary *dictionary)
{
    memset(dictionary->recent, 0, sizeof(dictionary->recent));
    dictionary->label_sets = 0;
}

void dictionary_use_profile(struct dictionary *dictionary, const struct profile *profile)
{
    const uint32_t counts[DICTIONARY_TABLES] = {
        [DICTIONARY_STACKS] = profile_stack_count(profile),
        [DICTIONARY_FRAMES] = profile_frame_count(profile),
        [DICTIONARY_STRINGS] = profile_string_count(profile),
    };
    dictionary->profile = profile;
    for (enum dictionary_table table = 0; table < DICTIONARY_TABLES; table++)
        g_array_set_size(g_array_set_size(dictionary->ids[table], 0), counts[table]);
}

static uint64_t find_or_insert(struct dictionary *dictionary, enum dictionary_table table, int32_t hash,
                               const char *bytes, size_t size)
{
    struct database *database = dictionary->database;
    sqlite3_stmt *find = database_query(database, table_sql[table].find, hash);
    database_bind_blob(find, 2, bytes, size);
    int64_t id = database_finish(database, find);
    if (id)
        return (uint64_t)id;
    if (*dictionary->room_bytes < (int64_t)size + ENTRY_OVERHEAD_BYTES)
        return DICTIONARY_NO_ROOM;
    *dictionary->room_bytes -= (int64_t)size + ENTRY_OVERHEAD_BYTES;
    dictionary->label_sets += table == DICTIONARY_LABEL_SETS && dictionary->label_sets;
    database_ease_log(database);
    sqlite3_stmt *insert = database_query(database, table_sql[table].insert, hash);
    database_bind_blob(insert, 2, bytes, size);
    database_finish(database, insert);
    return (uint64_t)database_last_id(database);
}

static uint64_t add_entry(struct dictionary *dictionary, enum dictionary_table table, const char *bytes,
                          size_t size)
{
    if (size == 0)
        return 0;
    XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, size, table);
    struct recent *ways = dictionary->recent[hash.high64 % RECENT_SETS];
    if (!ways[0].id || !XXH128_isEqual(ways[0].hash, hash)) {
        struct recent found = ways[1];
        if (!found.id || !XXH128_isEqual(found.hash, hash))
            found =
                (struct recent){hash, find_or_insert(dictionary, table, (int32_t)hash.low64, bytes, size)};
        if (found.id == DICTIONARY_NO_ROOM)
            return DICTIONARY_NO_ROOM;
        ways[1] = ways[0];
        ways[0] = found;
    }
    return ways[0].id;
}

static uint64_t *id_of(struct dictionary *dictionary, enum dictionary_table table, uint32_t number)
{
    return &g_array_index(dictionary->ids[table], uint64_t, number);
}

/* What found no room may find some in a later call. */
static bool is_known(uint64_t id)
{
    return id && id != DICTIONARY_NO_ROOM;
}

static bool append_id(GString *entry, uint64_t id)
{
    varint_append(entry, id);
    return id != DICTIONARY_NO_ROOM;
}

static uint64_t add_string(struct dictionary *dictionary, string_id string)
{
    if (string == DICTIONARY_OTHER)
        return add_entry(dictionary, DICTIONARY_STRINGS, STORE_OTHER, strlen(STORE_OTHER));
    uint64_t *id = id_of(dictionary, DICTIONARY_STRINGS, string);
    if (string && !is_known(*id)) {
        const char *text = profile_string(dictionary->profile, string);
        *id = add_entry(dictionary, DICTIONARY_STRINGS, text, strlen(text));
    }
    return *id;
}

static uint64_t add_frame(struct dictionary *dictionary, const struct frame *frame)
{
    GString *entry = g_string_truncate(dictionary->entries[DICTIONARY_FRAMES], 0);
    const string_id strings[FRAME_STRINGS] = {frame->name, frame->signature, frame->file, frame->module,
                                              frame->build_id};
    for (size_t i = 0; i < FRAME_STRINGS; i++) {
        if (!append_id(entry, add_string(dictionary, strings[i])))
            return DICTIONARY_NO_ROOM;
    }
    varint_append(entry, frame->address);
    varint_append(entry, frame->line);
    varint_append(entry, frame->kind);
    varint_append(entry, frame_stored_bits(frame));
    return add_entry(dictionary, DICTIONARY_FRAMES, entry->str, entry->len);
}

uint64_t dictionary_add_stack(struct dictionary *dictionary, stack_id stack, int64_t *room_bytes)
{
    uint64_t *id = id_of(dictionary, DICTIONARY_STACKS, stack);
    if (is_known(*id))
        return *id;
    dictionary->room_bytes = room_bytes;
    size_t depth;
    const frame_id *frames = profile_stack(dictionary->profile, stack, &depth);
    GString *entry = g_string_truncate(dictionary->entries[DICTIONARY_STACKS], 0);
    for (size_t i = 0; i < depth; i++) {
        uint64_t *frame = id_of(dictionary, DICTIONARY_FRAMES, frames[i]);
        if (!is_known(*frame))
            *frame = add_frame(dictionary, profile_frame(dictionary->profile, frames[i]));
        if (!append_id(entry, *frame))
            return DICTIONARY_NO_ROOM;
    }
    *id = add_entry(dictionary, DICTIONARY_STACKS, entry->str, entry->len);
    return *id;
}

uint64_t dictionary_add_other_stack(struct dictionary *dictionary)
{
    int64_t room_bytes = INT64_MAX;
    dictionary->room_bytes = &room_bytes;
    GString *entry = g_string_truncate(dictionary->entries[DICTIONARY_STACKS], 0);
    varint_append(entry,
                  add_frame(dictionary, &(struct frame){.name = DICTIONARY_OTHER, .kind = FRAME_MARKER}));
    uint64_t id = add_entry(dictionary, DICTIONARY_STACKS, entry->str, entry->len);
    dictionary->room_bytes = NULL;
    return id;
}

uint64_t dictionary_add_labels(struct dictionary *dictionary, const struct label *labels, size_t count,
                               int64_t *room_bytes)
{
    dictionary->room_bytes = room_bytes;
    GString *entry = g_string_truncate(dictionary->entries[DICTIONARY_LABEL_SETS], 0);
    for (size_t i = 0; i < count; i++) {
        if (!append_id(entry, add_string(dictionary, labels[i].key)) ||
            !append_id(entry, add_string(dictionary, labels[i].value)))
            return DICTIONARY_NO_ROOM;
    }
    return add_entry(dictionary, DICTIONARY_LABEL_SETS, entry->str, entry->len);
}

int64_t dictionary_label_set_count(struct dictionary *dictionary)
{
    if (!dictionary->label_sets)
        dictionary->label_sets = database_run(dictionary->database, "SELECT count(*) FROM label_sets");
    return dictionary->label_sets;
}

sqlite3_stmt *dictionary_scan(struct database *database, enum dictionary_table table, uint64_t id)
{
    return database_query(database, table_sql[table].scan, (int64_t)id);
}

int32_t dictionary_hash(enum dictionary_table table, const void *bytes, size_t size)
{
    return (int32_t)XXH3_128bits_withSeed(bytes, size, table).low64;
}

static void mark_references(sqlite3_stmt *row, enum dictionary_table table, struct id_map *marks)
{
    const void *data = sqlite3_column_blob(row, 1);
    struct reader entry = reader_over(data, (size_t)sqlite3_column_bytes(row, 1));
    struct id_map *target = &marks[table == DICTIONARY_STACKS ? DICTIONARY_FRAMES : DICTIONARY_STRINGS];
    size_t most = table == DICTIONARY_FRAMES ? FRAME_STRINGS : SIZE_MAX;
    for (size_t i = 0; i < most && reader_left(&entry); i++)
        id_map_mark(target, reader_varint(&entry));
}

void dictionary_sweep(struct dictionary *dictionary, struct id_map marks[DICTIONARY_TABLES])
{
    struct database *database = dictionary->database;
    for (enum dictionary_table table = 0; table < DICTIONARY_TABLES; table++) {
        /* SQLite allows a scan's current row to be deleted. */
        sqlite3_stmt *row = dictionary_scan(database, table, 0);
        while (database_step(database, row)) {
            int64_t id = sqlite3_column_int64(row, 0);
            if (!id_map_marked(&marks[table], (uint64_t)id)) {
                database_run(database, table_sql[table].remove, id);
                if (database_ease_log(database))
                    row = dictionary_scan(database, table, (uint64_t)id);
            } else if (table != DICTIONARY_STRINGS) {
                mark_references(row, table, marks);
            }
        }
        id_map_clear(&marks[table]);
    }
    dictionary_forget(dictionary);
}
