/* Frames for the words that the walker writes for a JVM's code. */
#pragma once

#include "profile/model/profile.h"
#include "runtime/hotspot/jvm.h"

/* `words` starts with one of HotSpot's kinds. Appends the frame_ids of that frame, innermost first, and
 * returns how many of the `count` words it took. A method that has gone without having been seen is
 * "[unknown]", as is everything if `jvm` is NULL. */
size_t symbolize_jvm(struct jvm *jvm, struct profile *profile, const __u64 *words, size_t count,
                     GArray *frames);

/* As Java spells it, from the Symbol that is a class's name; for g_free, or NULL. */
char *jvm_class_name(const struct vm *vm, uint64_t symbol);
