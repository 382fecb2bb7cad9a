#include "runtime/php/frames.h"

#include "include/runtime/php/layout.h"

/* An anonymous class's name goes on after a NUL, with where it is declared. */
static char *copy_text(struct reader piece)
{
    size_t size = reader_left(&piece);
    return g_strndup(size ? (const char *)reader_bytes(&piece, size) : "", size);
}

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* A closure's own name has changed with the versions, and before 8.4 was the same for all. */
static char *spell_name(const struct described_function *function, const char *file)
{
    g_autofree char *name = copy_text(function->pieces[PIECE_NAME]);
    g_autofree char *class_name = copy_text(function->pieces[PHP_PIECE_CLASS]);
    if (!*name)
        return *file ? g_strconcat("{main} ", last_part(file), NULL) : NULL;
    if (*file && strstr(name, "{closure"))
        return g_strdup_printf("{closure} %s:%u", last_part(file), (uint32_t)function->facts);
    return *class_name ? g_strconcat(class_name, "::", name, NULL) : g_steal_pointer(&name);
}

void php_name_frame(const struct described_function *function, uint64_t position, struct profile *dictionary,
                    struct frame *frame)
{
    g_autofree char *file = copy_text(function->pieces[PIECE_FILE]);
    g_autofree char *name = spell_name(function, file);
    if (!name)
        return;
    frame->name = profile_intern_bytes(dictionary, name, strlen(name));
    frame->file = profile_intern_bytes(dictionary, file, strlen(file));
    frame->line = position <= INT32_MAX ? (uint32_t)position : 0;
}
