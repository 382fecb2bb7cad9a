/* Adds samples to a profile in the order given, but late. Most samples repeat an earlier one, which a profile
 * finds with six cache misses in a row. Here that takes two, and they overlap with the reading of the next.
 */
#pragma once

#include "import/samples/frame_list.h"

struct sample_queue;

struct sample_queue *sample_queue_create(struct profile *profile);
void sample_queue_destroy(struct sample_queue *queue);
DEFINE_AUTO(sample_queue, sample_queue_destroy)

/* The sample's stack is `frames`, innermost first. Empties that list. */
void sample_queue_add(struct sample_queue *queue, const struct sample *sample, struct frame_list *frames);

/* Until this, the profile may lack any of the samples. */
void sample_queue_flush(struct sample_queue *queue);
