/* The labels of a tally: its process and thread, its task's own, and what its event's detail says. */
#pragma once

#include "capture/stacks/stack_table.h"
#include "profile/model/copier.h"

struct tally_labels;

/* The arguments must outlive the result. `copier` is from the namer's dictionary to the profile. */
struct tally_labels *tally_labels_create(const struct capture_options *options, const struct code_view *code,
                                         struct stack_table *stack_table, struct profile *profile,
                                         struct copier *copier);
void tally_labels_destroy(struct tally_labels *labels);

label_set_id tally_labels_find(struct tally_labels *labels, const struct tally *tally);
