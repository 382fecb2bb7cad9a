#include "symbolize/native.h"

#include <string.h>

#include "base/guard.h"

struct destination {
    struct profile *profile;
    struct frame shared; /* what all frames of the object have in common */
    GArray *frames;
    bool is_go;
};

static void append_frame(const struct source_frame *source, void *data)
{
    struct destination *destination = data;
    struct frame frame = destination->shared;
    frame.name = profile_intern(destination->profile, source->name);
    frame.signature = profile_intern(destination->profile, source->signature);
    frame.file = profile_intern(destination->profile, source->file);
    frame.line = source->line;
    frame.kind = source->is_cpp ? FRAME_CPP : FRAME_NATIVE;
    /* A Go program may also hold C. */
    bool is_go = destination->is_go && source->file &&
                 (g_str_has_suffix(source->file, ".go") || g_str_has_suffix(source->file, ".s"));
    frame.runtime = is_go ? RUNTIME_GO : RUNTIME_NATIVE;
    frame.flags = source->inlined ? FRAME_INLINED : 0;
    frame_id id = profile_add_frame(destination->profile, &frame);
    g_array_append_val(destination->frames, id);
}

char *bracketed_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return path[0] == '[' ? g_strdup(path) : g_strdup_printf("[%s]", slash ? slash + 1 : path);
}

void symbolize_native(struct profile *profile, struct object_file *object, uint64_t file_offset,
                      GArray *frames)
{
    const char *path = object_file_path(object);
    struct frame frame = {.module = profile_intern(profile, path),
                          .build_id = profile_intern(profile, object_file_build_id(object))};
    unsigned setbacks = guard_setbacks();
    if (object_file_describe(object, file_offset, append_frame,
                             &(struct destination){profile, frame, frames, object_file_is_go(object)}))
        return;

    g_autofree char *name = bracketed_name(path);
    frame.name = profile_intern(profile, name);
    frame.address = file_offset;
    bool is_unread = object_file_was_overwritten(object) || guard_setbacks() != setbacks;
    frame.flags = FRAME_UNNAMED | (is_unread ? FRAME_UNREAD : 0);
    frame_id id = profile_add_frame(profile, &frame);
    g_array_append_val(frames, id);
}
