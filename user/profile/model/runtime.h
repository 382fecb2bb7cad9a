/* The runtime of a frame whose source does not say: other tools' files, and what version 1 of hearth's own
 * formats first held. */
#pragma once

#include "profile/model/profile.h"

/* From its kind, and from how its name, file and signature are written. */
enum frame_runtime frame_apparent_runtime(const struct profile *profile, const struct frame *frame);
