#include "import/samples/sample_queue.h"

#include "import/samples/memo.h"

enum {
    MAX_SUMS = 1 << 19
};

struct sample_queue {
    struct profile *profile;
    struct memo *numbers; /* of each distinct sample within `sums` */
    GArray *sums;
    /* The latest sample is yet to be looked up. */
    bool has_latest;
    struct sample latest;
    struct memo_key latest_key;
    struct frame_list *latest_frames;
    /* The one before it is yet to be added to its sum. */
    bool has_owed;
    struct sample owed;
    uint32_t owed_number;
};

struct sample_queue *sample_queue_create(struct profile *profile)
{
    struct sample_queue *queue = g_new(struct sample_queue, 1);
    *queue = (struct sample_queue){
        .profile = profile,
        .numbers = memo_create(),
        .sums = g_array_new(FALSE, FALSE, sizeof(struct sample)),
        .latest_frames = frame_list_create(),
    };
    return queue;
}

void sample_queue_destroy(struct sample_queue *queue)
{
    if (!queue)
        return;
    memo_destroy(queue->numbers);
    g_array_unref(queue->sums);
    g_free(queue->latest_frames);
    g_free(queue);
}

static void advance(struct sample_queue *queue)
{
    for (enum measure measure = 0; queue->has_owed && measure < MEASURE_KINDS; measure++) {
        int64_t *sum = &g_array_index(queue->sums, struct sample, queue->owed_number).values[measure];
        *sum = add_saturating(*sum, queue->owed.values[measure]);
    }
    size_t count;
    const uint32_t *number =
        queue->has_latest ? memo_find_key(queue->numbers, queue->latest_key, &count) : NULL;
    if (number) {
        const int64_t *sums = g_array_index(queue->sums, struct sample, *number).values;
        __builtin_prefetch(sums);
        __builtin_prefetch(sums + MEASURE_KINDS - 1);
        queue->owed = queue->latest;
        queue->owed_number = *number;
    } else if (queue->has_latest) {
        queue->latest.stack = frame_list_take_reversed(queue->latest_frames, queue->profile);
        memo_add(queue->numbers, &queue->sums->len, 1);
        g_array_append_val(queue->sums, queue->latest);
    }
    queue->has_owed = number != NULL;
    queue->has_latest = false;
}

void sample_queue_add(struct sample_queue *queue, const struct sample *sample, struct frame_list *frames)
{
    if (queue->sums->len == MAX_SUMS)
        sample_queue_flush(queue);
    advance(queue);
    size_t bytes = frames->depth * sizeof(*frames->frames);
    struct {
        struct memo_key stack;
        uint32_t event, labels, window, padding;
    } key = {memo_key_of((struct substring){(const char *)frames->frames, bytes}), sample->event,
             sample->labels, sample->window, 0};
    queue->latest_key = memo_key_of((struct substring){(const char *)&key, sizeof(key)});
    memo_prefetch(queue->numbers, queue->latest_key);
    queue->latest = *sample;
    queue->has_latest = true;
    memcpy(queue->latest_frames->frames, frames->frames, bytes);
    queue->latest_frames->depth = frames->depth;
    frames->depth = 0;
}

void sample_queue_flush(struct sample_queue *queue)
{
    while (queue->has_latest || queue->has_owed)
        advance(queue);
    for (guint i = 0; i < queue->sums->len; i++)
        profile_add_sample(queue->profile, &g_array_index(queue->sums, struct sample, i));
    g_array_set_size(queue->sums, 0);
    memo_destroy(queue->numbers);
    queue->numbers = memo_create();
}
