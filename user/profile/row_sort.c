/* A merge sort that remembers how many frames each row shares with the one before it. Stacks share long
 * beginnings, and this way most comparisons are settled without reading a frame. */
#include "profile/row_sort.h"

#include <string.h>

/* Whether `a` comes before `b`. They are known to share `*shared` frames; that becomes the exact number. */
static bool precedes(const struct view_row *a, const struct view_row *b, uint32_t *shared)
{
    uint32_t at = *shared, limit = MIN(a->depth, b->depth);
    while (at < limit && view_frame_name(a->frames[at] ^ b->frames[at]) == 0)
        at++;
    *shared = at;
    if (at < limit)
        return a->frames[at] < b->frames[at];
    return a->depth != b->depth ? a->depth < b->depth : a->value >= b->value;
}

/* Throughout, the `shared` of each run's first row refers to the row that was last put out. */
static void merge(struct view_row *a, struct view_row *b, const struct view_row *b_end, struct view_row *out)
{
    const struct view_row *a_end = b;
    while (a < a_end && b < b_end) {
        bool takes_a = a->shared > b->shared;
        if (a->shared == b->shared) {
            uint32_t shared = a->shared;
            takes_a = precedes(a, b, &shared);
            (takes_a ? b : a)->shared = shared;
        }
        *out++ = takes_a ? *a++ : *b++;
    }
    memcpy(out, a < a_end ? a : b, (a_end - a + (b_end - b)) * sizeof(*out));
}

/* Both arrays hold the rows, and `into` gets them sorted. */
static void sort_into(struct view_row *into, struct view_row *spare, size_t count)
{
    if (count < 2)
        return;
    size_t half = count / 2;
    sort_into(spare, into, half);
    sort_into(spare + half, into + half, count - half);
    merge(spare, spare + half, spare + count, into);
}

void rows_sort(struct view_row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++)
        rows[i].shared = 0;
    g_autofree struct view_row *spare = g_memdup2(rows, count * sizeof(*rows));
    sort_into(rows, spare, count);
}
