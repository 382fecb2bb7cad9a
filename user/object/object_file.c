#include "object/object_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/guarded_io.h"
#include "object/decode/instruction.h"
#include "object/object_parts.h"

static struct object_file *create(struct elf_image *image, const char *path)
{
    struct object_file *object = g_new0(struct object_file, 1);
    object->path = g_strdup(path);
    object->root_fd = -1;
    object->image = image;
    object->dwarf_limit_bytes = OBJECT_DEFAULT_DWARF_LIMIT_BYTES;
    object_begin_reading(object);
    return object;
}

/* The mount counts too: under the same directory, another mount namespace may have other files. */
static bool is_own_root(int root_fd)
{
    struct statx theirs;
    struct statx ours;
    return guarded_statx(root_fd, STATX_INO | STATX_MNT_ID, &theirs) == 0 &&
           statx(AT_FDCWD, "/", 0, STATX_INO | STATX_MNT_ID, &ours) == 0 && theirs.stx_ino == ours.stx_ino &&
           theirs.stx_mnt_id == ours.stx_mnt_id;
}

static void keep_root(struct object_file *object, int root_fd)
{
    if (root_fd >= 0 && !is_own_root(root_fd))
        object->root_fd = guarded_dup(root_fd);
}

struct object_file *object_file_open(int fd, const char *path, int root_fd, GError **error)
{
    return object_file_open_at(fd, 0, path, root_fd, error);
}

struct object_file *object_file_open_at(int fd, uint64_t start, const char *path, int root_fd, GError **error)
{
    struct elf_image *image = elf_image_open_at(fd, start, error);
    if (!image) {
        g_prefix_error(error, "cannot use %s: ", path);
        return NULL;
    }
    struct object_file *object = create(image, path);
    object_note_contents(object);
    keep_root(object, root_fd);
    return object;
}

struct object_file *object_file_open_alone(struct elf_image *image, struct elf_image *shared,
                                           const char *path)
{
    struct object_file *object = create(image, path);
    object->shared_file = shared;
    object->unavailable = PART_DEBUG_FILE | PART_SHARED_FILE;
    object_note_contents(object);
    return object;
}

struct object_file *object_file_open_vdso(GError **error)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR); /* NOLINT(*-int-to-ptr) */
    if (!header) {
        error_set(error, HEARTH_ERROR_FAILED, "this kernel provides no vDSO");
        return NULL;
    }
    /* The section headers come last. */
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    struct elf_image *image = elf_image_open_memory(g_bytes_new_static(header, size), error);
    if (!image) {
        g_prefix_error(error, "cannot use the vDSO: ");
        return NULL;
    }
    return create(image, "[vdso]");
}

void object_file_destroy(struct object_file *object)
{
    if (!object)
        return;
    object_file_trim(object);
    elf_image_destroy(object->debug_file);
    elf_image_destroy(object->shared_file);
    elf_image_destroy(object->image);
    fd_close(&object->root_fd);
    g_strfreev(object->needed);
    g_free(object->interpreter);
    g_free(object->path);
    g_free(object);
}

void object_file_close(struct object_file *object)
{
    guarded_close(&object->image->fd);
    if (object->debug_file)
        guarded_close(&object->debug_file->fd);
    fd_close(&object->root_fd);
}

bool object_file_reopen(struct object_file *object, int fd, int root_fd)
{
    object->image->fd = fd;
    if (fd < 0 || !object_has_same_contents(object)) {
        guarded_close(&object->image->fd);
        return false;
    }
    keep_root(object, root_fd);
    object_reopen_debug_file(object);
    return true;
}

bool object_file_awaits_debug_file(const struct object_file *object)
{
    return object->awaits_debug_file;
}

const char *object_file_build_id(const struct object_file *object)
{
    return object->image->build_id;
}

const char *object_file_path(const struct object_file *object)
{
    return object->path;
}

int object_file_fd(const struct object_file *object)
{
    return object->image->fd;
}

bool object_file_is_native(const struct object_file *object)
{
    return object->image->word_size == sizeof(void *) && object->image->machine == HOST_MACHINE;
}

bool object_file_is_go(const struct object_file *object)
{
    return go_table_is_present(object->image);
}

void object_file_code_range(const struct object_file *object, uint64_t *start, uint64_t *end)
{
    elf_image_code_range(object->image, start, end);
}

bool object_file_was_overwritten(const struct object_file *object)
{
    return object->is_overwritten;
}

void object_file_limit_dwarf(struct object_file *object, size_t max_bytes)
{
    object->dwarf_limit_bytes = max_bytes;
}

void object_file_use_pool(struct object_file *object, struct memory_pool *pool)
{
    object->image->pool = pool;
}

bool object_file_address_of(const struct object_file *object, uint64_t file_offset, uint64_t *address)
{
    return elf_image_address_of(object->image, file_offset, address);
}

bool object_file_code_offset(const struct object_file *object, uint64_t address, uint64_t *file_offset)
{
    const struct elf_segment *segment = elf_image_segment_at(object->image, address);
    return segment && elf_segment_is_code(segment) &&
           elf_image_offset_of(object->image, address, file_offset);
}

bool object_file_code_segment(const struct object_file *object, size_t number, uint64_t *file_offset,
                              uint64_t *address)
{
    for (size_t i = 0; i < object->image->segment_count; i++) {
        const struct elf_segment *segment = &object->image->segments[i];
        if (elf_segment_is_code(segment) && number-- == 0) {
            *file_offset = segment->offset;
            *address = segment->address;
            return true;
        }
    }
    return false;
}

bool object_file_has_section(const struct object_file *object, const char *name)
{
    return elf_image_section(object->image, name) != NULL;
}

GBytes *object_file_read_section(const struct object_file *object, const char *name, size_t max_size,
                                 uint64_t *address)
{
    const struct elf_section *section = elf_image_section(object->image, name);
    if (!section)
        return NULL;
    *address = section->address;
    return elf_image_read_bytes(object->image, section->offset, section->size, max_size);
}

bool object_file_read(const struct object_file *object, uint64_t address, void *buffer, size_t size)
{
    return elf_image_read_address(object->image, address, buffer, size);
}

bool object_file_find_text(const struct object_file *object, const char *prefix, char *rest, size_t rest_size)
{
    enum {
        CHUNK_BYTES = 256 << 10,
        MOST_SEARCHED_BYTES = 128 << 20
    };
    const struct elf_section *section = elf_image_section(object->image, ".rodata");
    size_t prefix_length = strlen(prefix), most_bytes = CHUNK_BYTES + prefix_length + rest_size;
    g_autofree char *chunk = g_malloc(most_bytes + 1);
    for (uint64_t at = 0; section && at < MIN(section->size, MOST_SEARCHED_BYTES); at += CHUNK_BYTES) {
        size_t size = MIN(most_bytes, section->size - at);
        if (!elf_image_read(object->image, section->offset + at, chunk, size))
            return false;
        chunk[size] = '\0';
        const char *found = memmem(chunk, size, prefix, prefix_length);
        if (found && found < chunk + CHUNK_BYTES) {
            g_snprintf(rest, rest_size, "%s", found + prefix_length);
            return true;
        }
    }
    return false;
}

/* A mapping starts on a page, and its segment may start later in that page. */
bool object_file_load_bias(const struct object_file *object, uint64_t start, uint64_t file_offset,
                           uint64_t *bias)
{
    uint64_t address, into = 0;
    if (!object_file_address_of(object, file_offset, &address)) {
        into = (uint64_t)getpagesize() - 1;
        if (!object_file_address_of(object, file_offset + into, &address))
            return false;
    }
    *bias = start + into - address;
    return true;
}

const char *object_file_interpreter(struct object_file *object)
{
    const struct elf_segment *segment = elf_image_segment(object->image, PT_INTERP);
    if (segment && !object->interpreter) {
        struct elf_section text = {.offset = segment->offset, .size = segment->file_size};
        object->interpreter = elf_image_read_string(object->image, &text, 0);
    }
    return object->interpreter;
}

const char *const *object_file_needed(struct object_file *object)
{
    if (!object->needed) {
        const struct elf_section *strings = elf_image_section(object->image, ".dynstr");
        g_autoptr(GArray) indexes = elf_image_dynamic_values(object->image, DT_NEEDED);
        object->needed = g_new0(char *, indexes->len + 1);
        for (size_t i = 0, count = 0; strings && i < indexes->len; i++) {
            char *name = elf_image_read_string(object->image, strings, g_array_index(indexes, uint64_t, i));
            if (name)
                object->needed[count++] = name;
        }
    }
    return (const char *const *)object->needed;
}

char **object_file_run_path(struct object_file *object)
{
    const struct elf_section *strings = elf_image_section(object->image, ".dynstr");
    uint64_t index = elf_image_dynamic_value(object->image, DT_RUNPATH);
    if (!index)
        index = elf_image_dynamic_value(object->image, DT_RPATH);
    g_autofree char *text = strings && index ? elf_image_read_string(object->image, strings, index) : NULL;
    g_autofree char *origin = g_path_get_dirname(object->path);
    g_autoptr(GString) folders = g_string_new(text);
    g_string_replace(folders, "${ORIGIN}", "$ORIGIN", 0);
    g_string_replace(folders, "$ORIGIN", origin, 0);
    return g_strsplit(folders->str, ":", -1);
}
