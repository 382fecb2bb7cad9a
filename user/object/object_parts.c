#include "object/object_parts.h"

#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/guarded_io.h"
#include "base/notice.h"
#include "object/elf/contents.h"
#include "object/symbols/debug_file.h"
#include "object/symbols/dwarf_copy.h"

#define DIGEST_BLOCKS 64
#define DIGEST_BLOCK_BYTES 4096
#define COST_NAMES "some of its code has no name"
#define COST_LINES "its frames lack lines and inlined functions"

void object_begin_reading(struct object_file *object)
{
    object->setbacks = guard_setbacks();
    object->awaits_debug_file = false;
}

bool object_had_setback(const struct object_file *object)
{
    return guard_setbacks() != object->setbacks;
}

void object_report(struct object_file *object, const GError *error, const char *cost)
{
    if (!error || object->has_had_notice || object_had_setback(object))
        return;
    object->has_had_notice = true;
    notice("%s: %s, so %s", object->path, error->message, cost);
}

/* Of blocks that are spread evenly, which are all of a small file. */
static uint64_t digest_of(const struct elf_image *image)
{
    uint8_t block[DIGEST_BLOCK_BYTES];
    uint64_t digest = 0, step = MAX(image->size / DIGEST_BLOCKS, sizeof(block));
    for (uint64_t offset = 0; offset < image->size; offset += step) {
        size_t size = MIN(sizeof(block), image->size - offset);
        if (elf_image_read(image, offset, block, size))
            digest = XXH3_64bits_withSeed(block, size, digest);
    }
    return digest;
}

void object_note_contents(struct object_file *object)
{
    guarded_fstat(object->image->fd, &object->status);
    object->digest = *object->image->build_id ? 0 : digest_of(object->image);
}

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* The time of change also moves when a file is only renamed, deleted or given another mode. */
bool object_has_same_contents(struct object_file *object)
{
    const struct elf_image *image = object->image;
    struct stat status;
    AUTO(elf_image) now = elf_image_open_at(guarded_dup(image->fd), image->start, NULL);
    if (!now || guarded_fstat(now->fd, &status) != 0 || now->size != image->size ||
        strcmp(now->build_id, image->build_id) != 0)
        return false;
    if (!*now->build_id &&
        (!is_same_time(status.st_mtim, object->status.st_mtim) || digest_of(now) != object->digest))
        return false;
    object->status = status;
    return true;
}

bool object_is_intact(struct object_file *object)
{
    struct stat status;
    object_begin_reading(object);
    if (object->is_overwritten || object->image->memory)
        return !object->is_overwritten;
    if (guarded_fstat(object->image->fd, &status) != 0)
        return !object_had_setback(object);
    if ((status.st_size == object->status.st_size && is_same_time(status.st_mtim, object->status.st_mtim) &&
         is_same_time(status.st_ctim, object->status.st_ctim)) ||
        object_has_same_contents(object))
        return true;
    if (object_had_setback(object))
        return false;
    object->is_overwritten = true;
    g_autoptr(GError) error = NULL;
    error_set(&error, HEARTH_ERROR_FAILED, "it was overwritten while in use");
    object_report(object, error, COST_NAMES);
    return false;
}

static bool should_load(const struct object_file *object, enum object_part part, const void *loaded)
{
    return !loaded && !(object->unavailable & part) && !object_had_setback(object);
}

/* Returns `loaded`, and remembers if that is NULL. What a setback may have cut short is destroyed. */
static void *settle(struct object_file *object, enum object_part part, void *loaded, GDestroyNotify destroy)
{
    if (object_had_setback(object)) {
        g_clear_pointer(&loaded, destroy);
        return NULL;
    }
    if (!loaded)
        object->unavailable |= part;
    return loaded;
}

const struct elf_image *object_debug_file(struct object_file *object)
{
    if (should_load(object, PART_DEBUG_FILE, object->debug_file)) {
        object->debug_file =
            settle(object, PART_DEBUG_FILE, debug_file_find(object->image, object->path, object->root_fd),
                   (GDestroyNotify)elf_image_destroy);
        object->awaits_debug_file = object_had_setback(object);
    }
    if (object->debug_file)
        object->debug_file->pool = object->image->pool;
    return object->debug_file;
}

void object_reopen_debug_file(struct object_file *object)
{
    struct elf_image *known = object->debug_file;
    if (!known && !object->has_lost_debug_file)
        return;
    AUTO(elf_image) found = debug_file_find(object->image, object->path, object->root_fd);
    object->has_lost_debug_file = !found;
    if (known && found && found->size == known->size) {
        known->fd = fd_steal(&found->fd);
    } else if (known || found) {
        object_file_trim(object);
        elf_image_destroy(known);
        object->debug_file = g_steal_pointer(&found);
        object->unavailable = 0;
    }
}

static const struct elf_image *mini_debug_file(struct object_file *object)
{
    const struct elf_section *section = elf_image_section(object->image, ".gnu_debugdata");
    if (section && should_load(object, PART_MINI_DEBUG_FILE, object->mini_debug_file)) {
        g_autoptr(GError) error = NULL;
        object->mini_debug_file =
            settle(object, PART_MINI_DEBUG_FILE, debug_file_unpack_mini(object->image, section, &error),
                   (GDestroyNotify)elf_image_destroy);
        object_report(object, error, COST_NAMES);
    }
    return object->mini_debug_file;
}

static bool has_full_symbols(const struct elf_image *image)
{
    return image && elf_image_section_of_type(image, SHT_SYMTAB);
}

const struct elf_image *object_full_symbols_image(struct object_file *object)
{
    if (has_full_symbols(object->image))
        return object->image;
    if (has_full_symbols(object_debug_file(object)))
        return object->debug_file;
    return has_full_symbols(mini_debug_file(object)) ? object->mini_debug_file : NULL;
}

static struct symbol_table *load_symbols(struct object_file *object, const struct elf_image *image,
                                         uint32_t type)
{
    const struct elf_section *section = image ? elf_image_section_of_type(image, type) : NULL;
    g_autoptr(GError) error = NULL;
    struct symbol_table *table = section ? symbol_table_load(image, section, &error) : NULL;
    if (!error && image && image->sections_damaged)
        error_set(&error, HEARTH_ERROR_FAILED, "its section headers are damaged");
    object_report(object, error, COST_NAMES);
    return table;
}

const struct symbol_table *object_dynamic_symbols(struct object_file *object)
{
    if (should_load(object, PART_DYNAMIC_SYMBOLS, object->dynamic_symbols))
        object->dynamic_symbols =
            settle(object, PART_DYNAMIC_SYMBOLS, load_symbols(object, object->image, SHT_DYNSYM),
                   (GDestroyNotify)symbol_table_destroy);
    return object->dynamic_symbols;
}

const struct symbol_table *object_full_symbols(struct object_file *object)
{
    if (should_load(object, PART_FULL_SYMBOLS, object->full_symbols))
        object->full_symbols = settle(object, PART_FULL_SYMBOLS,
                                      load_symbols(object, object_full_symbols_image(object), SHT_SYMTAB),
                                      (GDestroyNotify)symbol_table_destroy);
    return object->full_symbols;
}

const struct go_table *object_go_table(struct object_file *object)
{
    if (should_load(object, PART_GO_TABLE, object->go_table)) {
        g_autoptr(GError) error = NULL;
        object->go_table = settle(object, PART_GO_TABLE,
                                  object_file_is_go(object) ? go_table_load(object->image, &error) : NULL,
                                  (GDestroyNotify)go_table_destroy);
        object_report(object, error, COST_NAMES);
    }
    return object->go_table;
}

static struct debug_info *load_debug_info(struct object_file *object)
{
    const struct elf_image *image =
        elf_debug_section(object->image, "info") ? object->image : object_debug_file(object);
    if (!image || !elf_debug_section(image, "info"))
        return NULL;
    size_t size = dwarf_copy_size(image, object->dwarf_limit_bytes);
    if (!size && object->dwarf_limit_bytes < OBJECT_DEFAULT_DWARF_LIMIT_BYTES)
        return NULL;
    AUTO(elf_image)
    found = object->unavailable & PART_SHARED_FILE ? NULL : debug_file_find_shared(image, object->root_fd);
    const struct elf_image *shared = found ? found : object->shared_file;
    /* Compressed sections are held in both forms for a moment. A refusal is no setback: names do not depend
     * on it. */
    size += shared ? dwarf_copy_size(shared, object->dwarf_limit_bytes - size) : 0;
    if (!memory_pool_take(image->pool, 2 * size))
        return NULL;
    memory_pool_give_back(image->pool, 2 * size);
    g_autoptr(GError) error = NULL;
    struct debug_info *info = debug_info_load(image, shared, object->dwarf_limit_bytes, &error);
    object_report(object, error, COST_LINES);
    return info;
}

struct debug_info *object_debug_info(struct object_file *object)
{
    if (should_load(object, PART_DEBUG_INFO, object->debug_info))
        object->debug_info =
            settle(object, PART_DEBUG_INFO, load_debug_info(object), (GDestroyNotify)debug_info_destroy);
    return object->debug_info;
}

static void drop_debug_info(struct object_file *object)
{
    g_clear_pointer(&object->debug_info, debug_info_destroy);
    memory_pool_recharge(object->image->pool, &object->debug_info_bytes, 0);
}

void object_charge_debug_info(struct object_file *object)
{
    size_t bytes = debug_info_memory_bytes(object->debug_info);
    if (bytes <= object->debug_info_bytes)
        return;
    if (memory_pool_take(object->image->pool, bytes - object->debug_info_bytes)) {
        object->debug_info_bytes = bytes;
        return;
    }
    drop_debug_info(object);
    object->unavailable |= PART_DEBUG_INFO;
}

void object_file_trim(struct object_file *object)
{
    drop_debug_info(object);
    g_clear_pointer(&object->go_table, go_table_destroy);
    g_clear_pointer(&object->full_symbols, symbol_table_destroy);
    g_clear_pointer(&object->dynamic_symbols, symbol_table_destroy);
    g_clear_pointer(&object->mini_debug_file, elf_image_destroy);
}

size_t object_file_header_bytes(const struct object_file *object)
{
    return sizeof(*object) + strlen(object->path) + elf_image_memory_bytes(object->image) +
           elf_image_memory_bytes(object->debug_file);
}

size_t object_file_memory_bytes(const struct object_file *object)
{
    return object_file_header_bytes(object) + elf_image_memory_bytes(object->mini_debug_file) +
           symbol_table_memory_bytes(object->dynamic_symbols) +
           symbol_table_memory_bytes(object->full_symbols) + go_table_memory_bytes(object->go_table) +
           debug_info_memory_bytes(object->debug_info);
}
