#include "store/loader.h"

#include "base/reader.h"
#include "base/varint.h"

enum {
    /* Stepping over this many rows costs about as much as one search. */
    NEAR_ROWS = 8,
    USUAL_ENTRY_BYTES = 48,
};

struct table {
    struct id_map numbers; /* the profile's number plus one */
    sqlite3_stmt *scan;
    uint64_t scan_id;
};

struct loader {
    struct database *database;
    struct profile *profile;
    struct table tables[DICTIONARY_TABLES];
    GArray *frame_ids, *frames;    /* the stack being loaded */
    GString *ahead;                /* entries of stacks, each after its size */
    struct id_map ahead_positions; /* plus one */
};

struct loader *loader_create(struct database *database, struct profile *into)
{
    struct loader *loader = g_new0(struct loader, 1);
    loader->database = database;
    loader->profile = into;
    loader->frame_ids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    loader->frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
    loader->ahead = g_string_new(NULL);
    for (enum dictionary_table table = 0; table < DICTIONARY_TABLES; table++) {
        if (table != DICTIONARY_FRAMES)
            id_map_set(&loader->tables[table].numbers, 0, 1);
    }
    return loader;
}

void loader_destroy(struct loader *loader)
{
    if (!loader)
        return;
    for (enum dictionary_table table = 0; table < DICTIONARY_TABLES; table++)
        id_map_clear(&loader->tables[table].numbers);
    g_array_unref(loader->frame_ids);
    g_array_unref(loader->frames);
    g_string_free(loader->ahead, TRUE);
    id_map_clear(&loader->ahead_positions);
    g_free(loader);
}

size_t loader_memory_bytes(const struct loader *loader)
{
    size_t bytes = loader->ahead->len + loader->ahead_positions.memory_bytes;
    for (enum dictionary_table table = 0; table < DICTIONARY_TABLES; table++)
        bytes += loader->tables[table].numbers.memory_bytes;
    return bytes;
}

/* The hash is all that guards an entry that was written in format version 1. */
static struct reader entry_of(sqlite3_stmt *row, enum dictionary_table table)
{
    const void *data = sqlite3_column_blob(row, 1);
    size_t size = (size_t)sqlite3_column_bytes(row, 1);
    if (!data || dictionary_hash(table, data, size) != sqlite3_column_int64(row, 2))
        return (struct reader){.failed = true};
    return reader_over(data, size);
}

/* Valid until the next entry of that table is read. A failed reader if there is none. */
static struct reader read_entry(struct loader *loader, enum dictionary_table which, uint64_t id)
{
    struct table *table = &loader->tables[which];
    if (!table->scan || id <= table->scan_id || id - table->scan_id > NEAR_ROWS)
        table->scan = dictionary_scan(loader->database, which, id);
    while (id < ID_LIMIT && database_step(loader->database, table->scan)) {
        table->scan_id = (uint64_t)sqlite3_column_int64(table->scan, 0);
        if (table->scan_id > id)
            break;
        if (table->scan_id == id)
            return entry_of(table->scan, which);
    }
    return (struct reader){.failed = true};
}

/* Whether the entry was read to its end with no failure on the way. */
static bool check_entry(struct loader *loader, const struct reader *entry, const char *what)
{
    if (entry->failed || reader_left(entry))
        database_damaged(loader->database, what);
    return database_ok(loader->database);
}

static uint32_t remember(struct loader *loader, enum dictionary_table table, uint64_t id, uint32_t number)
{
    id_map_set(&loader->tables[table].numbers, id, number + 1);
    return number;
}

static string_id load_string(struct loader *loader, uint64_t id)
{
    uint32_t known = id_map_get(&loader->tables[DICTIONARY_STRINGS].numbers, id);
    if (known)
        return known - 1;
    struct reader entry = read_entry(loader, DICTIONARY_STRINGS, id);
    const char *text = (const char *)reader_bytes(&entry, entry.size);
    if (!check_entry(loader, &entry, "a name"))
        return 0;
    return remember(loader, DICTIONARY_STRINGS, id, profile_intern_bytes(loader->profile, text, entry.size));
}

static frame_id load_frame(struct loader *loader, uint64_t id)
{
    struct reader entry = read_entry(loader, DICTIONARY_FRAMES, id);
    struct frame frame = {0};
    frame.name = load_string(loader, reader_varint(&entry));
    frame.signature = load_string(loader, reader_varint(&entry));
    frame.file = load_string(loader, reader_varint(&entry));
    frame.module = load_string(loader, reader_varint(&entry));
    frame.build_id = load_string(loader, reader_varint(&entry));
    frame.address = reader_varint(&entry);
    frame.line = (uint32_t)reader_varint(&entry);
    uint64_t kind = reader_varint(&entry);
    frame.kind = (uint8_t)kind;
    frame_set_stored_bits(&frame, reader_varint(&entry));
    entry.failed |= kind >= FRAME_KINDS;
    if (!check_entry(loader, &entry, "a frame"))
        return 0;
    return remember(loader, DICTIONARY_FRAMES, id, profile_add_frame(loader->profile, &frame));
}

void loader_read_ahead(struct loader *loader, const struct id_map *stacks, size_t max_bytes)
{
    g_string_free(loader->ahead, TRUE);
    GString *ahead = loader->ahead = g_string_new(NULL);
    id_map_clear(&loader->ahead_positions);
    for (uint64_t id = 0; (id = id_map_next_marked(stacks, id)) < ID_LIMIT; id++) {
        if (id_map_get(&loader->tables[DICTIONARY_STACKS].numbers, id))
            continue;
        struct reader entry = read_entry(loader, DICTIONARY_STACKS, id);
        if (entry.failed ||
            ahead->len + entry.size + loader->ahead_positions.memory_bytes > MIN(max_bytes, INT32_MAX))
            return;
        id_map_set(&loader->ahead_positions, id, (uint32_t)ahead->len + 1);
        varint_append(ahead, entry.size);
        g_string_append_len(ahead, (const char *)entry.data, (gssize)entry.size);
    }
}

void loader_prefetch(const struct loader *loader, uint64_t stack)
{
    uint32_t position = id_map_get(&loader->ahead_positions, stack);
    if (position && !id_map_get(&loader->tables[DICTIONARY_STACKS].numbers, stack)) {
        __builtin_prefetch(loader->ahead->str + position);
        __builtin_prefetch(loader->ahead->str + MIN(position + USUAL_ENTRY_BYTES, loader->ahead->len));
    }
}

static struct reader read_stack(struct loader *loader, uint64_t id)
{
    uint32_t position = id_map_get(&loader->ahead_positions, id);
    if (!position)
        return read_entry(loader, DICTIONARY_STACKS, id);
    struct reader ahead = reader_over(loader->ahead->str, loader->ahead->len);
    reader_seek(&ahead, position - 1);
    return reader_slice(&ahead, reader_varint(&ahead));
}

stack_id loader_stack(struct loader *loader, uint64_t id)
{
    uint32_t known = id_map_get(&loader->tables[DICTIONARY_STACKS].numbers, id);
    if (known)
        return known - 1;
    struct reader entry = read_stack(loader, id);
    if (entry.size > loader->frames->len) {
        g_array_set_size(loader->frame_ids, (guint)entry.size);
        g_array_set_size(loader->frames, (guint)entry.size);
    }
    uint64_t *ids = (uint64_t *)loader->frame_ids->data;
    frame_id *frames = (frame_id *)loader->frames->data;
    size_t depth = varint_read_all(&entry, ids);
    for (size_t i = 0; i < depth; i++) {
        uint32_t number = id_map_get(&loader->tables[DICTIONARY_FRAMES].numbers, ids[i]);
        frames[i] = number ? number - 1 : load_frame(loader, ids[i]);
    }
    if (!check_entry(loader, &entry, "a stack"))
        return 0;
    return remember(loader, DICTIONARY_STACKS, id, profile_append_stack(loader->profile, frames, depth));
}

label_set_id loader_labels(struct loader *loader, uint64_t id)
{
    uint32_t known = id_map_get(&loader->tables[DICTIONARY_LABEL_SETS].numbers, id);
    if (known)
        return known - 1;
    struct reader entry = read_entry(loader, DICTIONARY_LABEL_SETS, id);
    g_autofree struct label *labels = g_new(struct label, entry.size / 2 + 1);
    size_t count = 0;
    for (; reader_left(&entry); count++) {
        labels[count].key = load_string(loader, reader_varint(&entry));
        labels[count].value = load_string(loader, reader_varint(&entry));
    }
    if (!check_entry(loader, &entry, "a label set"))
        return 0;
    return remember(loader, DICTIONARY_LABEL_SETS, id, profile_add_labels(loader->profile, labels, count));
}
