#include "symbolize/native.h"

#include <string.h>

#include "base/guard.h"

struct destination {
    struct profile *profile;
    struct frame shared; /* what all frames of the object have in common */
    uint64_t address;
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
    /* An address keeps apart stacks that are otherwise equal, so it stays only where it can be of use. */
    if (source->lacks_dwarf && frame.build_id) {
        frame.address = destination->address;
        frame.flags |= FRAME_LINKED;
    }
    frame_id id = profile_add_frame(destination->profile, &frame);
    g_array_append_val(destination->frames, id);
}

char *bracketed_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return path[0] == '[' ? g_strdup(path) : g_strdup_printf("[%s]", slash ? slash + 1 : path);
}

bool symbolize_address(struct profile *profile, struct object_file *object, const struct frame *origin,
                       uint64_t address, GArray *frames)
{
    struct destination destination = {profile,
                                      {.module = origin->module, .build_id = origin->build_id},
                                      address,
                                      frames,
                                      object_file_is_go(object)};
    return object_file_describe_address(object, address, append_frame, &destination);
}

static struct frame unnamed_frame(struct profile *profile, const struct object_file *object,
                                  uint64_t file_offset)
{
    struct frame frame = {.address = file_offset,
                          .module = profile_intern(profile, object_file_path(object)),
                          .build_id = profile_intern(profile, object_file_build_id(object)),
                          .flags = FRAME_UNNAMED};
    if (object_file_address_of(object, file_offset, &frame.address))
        frame.flags |= FRAME_LINKED;
    return frame;
}

static void append_unnamed(struct profile *profile, struct frame frame, bool is_unread, GArray *frames)
{
    g_autofree char *name = bracketed_name(profile_string(profile, frame.module));
    frame.name = profile_intern(profile, name);
    frame.flags |= is_unread ? FRAME_UNREAD : 0;
    frame_id id = profile_add_frame(profile, &frame);
    g_array_append_val(frames, id);
}

void symbolize_native(struct profile *profile, struct object_file *object, uint64_t file_offset,
                      GArray *frames)
{
    struct frame frame = unnamed_frame(profile, object, file_offset);
    unsigned setbacks = guard_setbacks();
    if (!(frame.flags & FRAME_LINKED) || !symbolize_address(profile, object, &frame, frame.address, frames))
        append_unnamed(profile, frame, object_file_was_overwritten(object) || guard_setbacks() != setbacks,
                       frames);
}

void symbolize_unread(struct profile *profile, const struct object_file *object, uint64_t file_offset,
                      GArray *frames)
{
    append_unnamed(profile, unnamed_frame(profile, object, file_offset), true, frames);
}
