/* Carries strings, frames, stacks and label sets from one profile to another, each at most once. */
#pragma once

#include "profile/model/profile.h"

struct copier;

/* Both profiles must outlive the copier, and both may grow meanwhile. */
struct copier *copier_create(struct profile *into, const struct profile *from);
void copier_destroy(struct copier *copier);
DEFINE_AUTO(copier, copier_destroy)

/* By frame of `from`: NULL, or a GArray of the frames of `from` that take its place in stacks, outermost
 * first. It is borrowed, and may be shorter than the frames. */
void copier_replace_frames(struct copier *copier, const GPtrArray *replacements);

/* For a receiver that names nothing afterwards: stacks that differ only in those addresses become one. */
void copier_drop_named_addresses(struct copier *copier);

string_id copier_string(struct copier *copier, string_id id);
frame_id copier_frame(struct copier *copier, frame_id id);
stack_id copier_stack(struct copier *copier, stack_id id);
label_set_id copier_labels(struct copier *copier, label_set_id id);
