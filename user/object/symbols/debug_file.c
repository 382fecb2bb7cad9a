#include "object/symbols/debug_file.h"

#include <lzma.h>
#include <string.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/guarded_io.h"
#include "object/elf/contents.h"
#include "object/symbols/debuginfod.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define MAX_LINK_BYTES 4096
#define MAX_CHECKSUMMED_BYTES ((uint64_t)2 << 30)
#define MAX_MINI_BYTES ((size_t)64 << 20)
#define MAX_XZ_MEMORY_BYTES ((uint64_t)128 << 20)
#define CHUNK_BYTES ((size_t)64 << 10)
/* Naming waits for the download, so it must not last. */
#define DOWNLOAD_LIMIT_NS (60 * NS_PER_S)

/* What a candidate must match: the build ID, or the checksum where that is "". */
struct identity {
    const char *build_id;
    uint32_t checksum;
};

static bool has_checksum(const struct elf_image *image, uint32_t expected)
{
    if (image->size > MAX_CHECKSUMMED_BYTES)
        return false;
    g_autofree uint8_t *chunk = g_malloc(CHUNK_BYTES);
    uLong checksum = 0;
    for (uint64_t offset = 0; offset < image->size; offset += CHUNK_BYTES) {
        size_t size = MIN(CHUNK_BYTES, image->size - offset);
        if (!elf_image_read(image, offset, chunk, size))
            return false;
        checksum = crc32(checksum, chunk, (uInt)size);
    }
    return checksum == expected;
}

static struct elf_image *accept_candidate(int fd, struct identity identity)
{
    AUTO(elf_image) image = fd < 0 ? NULL : elf_image_open(fd, NULL);
    /* A link may name the stripped file itself, which has the right build ID and nothing to add. */
    if (!image || (!elf_image_section_of_type(image, SHT_SYMTAB) && !elf_debug_section(image, "info") &&
                   !elf_debug_section(image, "str")))
        return NULL;
    bool matches = *identity.build_id ? strcmp(image->build_id, identity.build_id) == 0
                                      : has_checksum(image, identity.checksum);
    return matches ? g_steal_pointer(&image) : NULL;
}

static struct elf_image *find_by_path(int root_fd, const char *path, struct identity identity)
{
    return accept_candidate(guarded_open_file(root_fd, path, 0), identity);
}

char *debug_file_installed_path(const char *build_id)
{
    return strlen(build_id) < 4
               ? NULL
               : g_strdup_printf(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
}

static struct elf_image *find_by_build_id(int root_fd, const char *build_id)
{
    g_autofree char *path = debug_file_installed_path(build_id);
    if (!path)
        return NULL;
    struct identity identity = {.build_id = build_id};
    struct elf_image *found = find_by_path(root_fd, path, identity);
    return found || root_fd < 0 ? found : find_by_path(-1, path, identity);
}

static struct elf_image *download(const char *build_id)
{
    struct debuginfod_request request = {.build_id = build_id, .limit_ns = DOWNLOAD_LIMIT_NS};
    return *build_id
               ? accept_candidate(debuginfod_fetch(&request, NULL), (struct identity){.build_id = build_id})
               : NULL;
}

/* Both kinds of link begin with a file name; `rest` is left at what follows it. */
static const char *read_link_name(GBytes *link, struct reader *rest)
{
    *rest = reader_over_bytes(link);
    const char *name = (const char *)rest->data;
    while (reader_u8(rest) != 0)
        continue;
    return rest->failed ? NULL : name;
}

static struct elf_image *find_by_link(const struct elf_image *image, const char *path, int root_fd)
{
    const struct elf_section *section = elf_image_section(image, ".gnu_debuglink");
    g_autoptr(GBytes) link = section ? elf_contents_read(image, section, MAX_LINK_BYTES, NULL) : NULL;
    struct reader rest;
    const char *name = read_link_name(link, &rest);
    reader_bytes(&rest, -rest.position % 4);
    struct identity identity = {image->build_id, (uint32_t)reader_le(&rest, 4)};
    if (!name || rest.failed || strchr(name, '/'))
        return NULL;

    static const struct {
        const char *before;
        const char *after;
    } places[] = {{"", "/"}, {"", "/.debug/"}, {DEBUG_DIRECTORY, "/"}};
    g_autofree char *directory = g_path_get_dirname(path);
    struct elf_image *found = NULL;
    for (size_t i = 0; !found && i < G_N_ELEMENTS(places); i++) {
        g_autofree char *candidate = g_strconcat(places[i].before, directory, places[i].after, name, NULL);
        found = find_by_path(root_fd, candidate, identity);
    }
    return found;
}

struct elf_image *debug_file_find(const struct elf_image *image, const char *path, int root_fd)
{
    struct elf_image *found = find_by_build_id(root_fd, image->build_id);
    if (!found)
        found = find_by_link(image, path, root_fd);
    return found ? found : download(image->build_id);
}

/* The link is often relative to the debug file, such as ../../.dwz/NAME; it leads to the one .dwz folder. */
static char *shared_file_path(const char *name)
{
    const char *dwz = strstr(name, "/.dwz/");
    return *name != '/' && dwz ? g_strconcat(DEBUG_DIRECTORY, dwz, NULL) : g_strdup(name);
}

char *debug_file_shared_link(const struct elf_image *debug, char **path)
{
    const struct elf_section *section = elf_image_section(debug, ".gnu_debugaltlink");
    g_autoptr(GBytes) link = section ? elf_contents_read(debug, section, MAX_LINK_BYTES, NULL) : NULL;
    struct reader rest;
    const char *name = read_link_name(link, &rest);
    if (!name || reader_left(&rest) == 0)
        return NULL;
    GString *build_id = g_string_new(NULL);
    while (reader_left(&rest) > 0)
        g_string_append_printf(build_id, "%02x", reader_u8(&rest));
    *path = shared_file_path(name);
    return g_string_free(build_id, FALSE);
}

struct elf_image *debug_file_find_shared(const struct elf_image *debug, int root_fd)
{
    g_autofree char *path = NULL;
    g_autofree char *build_id = debug_file_shared_link(debug, &path);
    if (!build_id)
        return NULL;
    struct identity identity = {.build_id = build_id};
    struct elf_image *found = find_by_build_id(root_fd, build_id);
    if (!found && *path == '/')
        found = find_by_path(root_fd, path, identity);
    if (!found && root_fd >= 0 && g_str_has_prefix(path, DEBUG_DIRECTORY "/") && !strstr(path, ".."))
        found = find_by_path(-1, path, identity);
    return found ? found : download(build_id);
}

static GBytes *decompress_xz(const struct elf_image *image, GBytes *packed)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, MAX_XZ_MEMORY_BYTES, 0);
    stream.next_in = g_bytes_get_data(packed, &stream.avail_in);
    g_autoptr(GByteArray) output = g_byte_array_new();
    /* The decoder's dictionary holds the output a second time. */
    const size_t step_bytes = 2 * (size_t)CHUNK_BYTES;
    size_t taken_bytes = 0;
    while (status == LZMA_OK && output->len < MAX_MINI_BYTES && elf_image_take_memory(image, step_bytes)) {
        taken_bytes += step_bytes;
        g_byte_array_set_size(output, output->len + CHUNK_BYTES);
        stream.next_out = output->data + output->len - CHUNK_BYTES;
        stream.avail_out = CHUNK_BYTES;
        status = lzma_code(&stream, LZMA_FINISH);
        g_byte_array_set_size(output, (guint)stream.total_out);
    }
    lzma_end(&stream);
    memory_pool_give_back(image->pool, taken_bytes);
    if (status != LZMA_STREAM_END)
        return NULL;
    size_t size;
    void *bytes = g_byte_array_steal(output, &size);
    memory_pool_charge(image->pool, size);
    return memory_pool_wrap(image->pool, g_realloc(bytes, size), size);
}

struct elf_image *debug_file_unpack_mini(const struct elf_image *image, const struct elf_section *section,
                                         GError **error)
{
    g_autoptr(GBytes) packed = elf_contents_read(image, section, MAX_MINI_BYTES, error);
    if (!packed)
        return NULL;
    GBytes *unpacked = decompress_xz(image, packed);
    struct elf_image *mini = unpacked ? elf_image_open_memory(unpacked, NULL) : NULL;
    if (mini)
        mini->pool = image->pool;
    else
        error_set(error, HEARTH_ERROR_FAILED, "its section %s is damaged or too large", section->name);
    return mini;
}
