/* Frames for addresses in ELF files. */
#pragma once

#include "object/object_file.h"
#include "profile/model/profile.h"

/* Appends at least one frame_id to `frames`, innermost first. Code with no name is "[libfoo.so]". It keeps
 * its address, as does code that only a symbol table names. For a return address, pass its offset less one.
 * Nothing is cached here. */
void symbolize_native(struct profile *profile, struct object_file *object, uint64_t file_offset,
                      GArray *frames);

/* Appends the frame with no name, for an object that is closed and cannot be opened again. */
void symbolize_unread(struct profile *profile, const struct object_file *object, uint64_t file_offset,
                      GArray *frames);

/* Appends the frames at an address that the linker gave, with the module and the build ID of `origin`. False,
 * with none, if the code has no name. */
bool symbolize_address(struct profile *profile, struct object_file *object, const struct frame *origin,
                       uint64_t address, GArray *frames);

/* What a frame with no name is called in this file, as "[libz.so.1]". */
char *bracketed_name(const char *path);
