/* Frames for addresses in ELF files. */
#pragma once

#include "object/object_file.h"
#include "profile/model/profile.h"

/* Appends at least one frame_id to `frames`, innermost first. Code with no name is "[libfoo.so]", with the
 * build ID and the offset. For a return address, pass its offset less one. Nothing is cached here. */
void symbolize_native(struct profile *profile, struct object_file *object, uint64_t file_offset,
                      GArray *frames);

/* What a frame with no name is called in this file, as "[libz.so.1]". */
char *bracketed_name(const char *path);
