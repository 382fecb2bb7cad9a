#include "import/jfr/weights.h"

#include "base/interner.h"

struct first_sample {
    bool is_trusted; /* its thread began within the recording, or it has been capped already */
    int64_t ticks, bytes;
    size_t sum;
};

struct jfr_weights {
    struct interner *threads;
    GArray *firsts; /* numbered like `threads` */
    guint capped_count;
    int64_t heaviest_bytes;
};

struct jfr_weights *jfr_weights_create(void)
{
    struct jfr_weights *weights = g_new0(struct jfr_weights, 1);
    weights->threads = interner_create();
    weights->firsts = g_array_new(FALSE, TRUE, sizeof(struct first_sample));
    return weights;
}

void jfr_weights_destroy(struct jfr_weights *weights)
{
    if (!weights)
        return;
    interner_destroy(weights->threads);
    g_array_unref(weights->firsts);
    g_free(weights);
}

static struct first_sample *first_of(struct jfr_weights *weights, uint64_t thread)
{
    uint32_t number = interner_add(weights->threads, &thread, sizeof(thread));
    if (number == weights->firsts->len)
        g_array_set_size(weights->firsts, number + 1);
    return &g_array_index(weights->firsts, struct first_sample, number);
}

void jfr_weights_note_thread_start(struct jfr_weights *weights, uint64_t thread)
{
    first_of(weights, thread)->is_trusted = true;
}

void jfr_weights_note_sample(struct jfr_weights *weights, uint64_t thread, int64_t ticks, int64_t bytes,
                             size_t sum)
{
    struct first_sample *first = first_of(weights, thread);
    bool is_earliest = !first->is_trusted && (!first->bytes || ticks < first->ticks);
    weights->heaviest_bytes = MAX(weights->heaviest_bytes, is_earliest ? first->bytes : bytes);
    if (is_earliest)
        *first = (struct first_sample){.ticks = ticks, .bytes = bytes, .sum = sum};
}

int64_t jfr_weights_cap(struct jfr_weights *weights, struct sample *sums)
{
    int64_t taken_bytes = 0;
    for (; weights->capped_count < weights->firsts->len; weights->capped_count++) {
        struct first_sample *first =
            &g_array_index(weights->firsts, struct first_sample, weights->capped_count);
        if (!first->is_trusted && first->bytes > weights->heaviest_bytes) {
            sums[first->sum].values[MEASURE_BYTES] -= first->bytes - weights->heaviest_bytes;
            taken_bytes = add_saturating(taken_bytes, first->bytes - weights->heaviest_bytes);
        }
        first->is_trusted = true;
    }
    return taken_bytes;
}
