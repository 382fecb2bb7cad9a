/* The labels of a tally: its process and thread, and what its event's detail says. */
#pragma once

#include "capture/stacks/known.h"

struct tally_labels;

/* The arguments must outlive the result. */
struct tally_labels *tally_labels_create(const struct capture_options *options, const struct code_view *code,
                                         struct known *known, struct profile *profile);
void tally_labels_destroy(struct tally_labels *labels);

label_set_id tally_labels_find(struct tally_labels *labels, const struct tally *tally);
