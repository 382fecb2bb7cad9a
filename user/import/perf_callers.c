#include "import/perf_callers.h"

#include "import/perf_line.h"

typedef unsigned char bytes16 __attribute__((vector_size(16)));

static bytes16 load(const char *at)
{
    bytes16 bytes;
    memcpy(&bytes, at, sizeof(bytes));
    return bytes;
}

enum {
    STRIDE_BYTES = 4 * sizeof(bytes16)
};

/* Whether a line that does not begin with a tab starts within the stride after `at`. */
static bool stride_ends_indentation(const char *at)
{
    bytes16 ends = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < STRIDE_BYTES; i += sizeof(bytes16))
        ends |= (bytes16)((load(at + i) == '\n') & (load(at + i + 1) != '\t'));
    uint64_t halves[2];
    memcpy(halves, &ends, sizeof(halves));
    return halves[0] | halves[1];
}

/* The whole lines at the start of `ahead` that begin with a tab; none if the last may go on beyond it. */
static struct span indented_lines(struct span ahead)
{
    if (!span_starts(ahead, "\t"))
        return (struct span){0};
    size_t at = 0;
    while (at + STRIDE_BYTES < ahead.length && !stride_ends_indentation(ahead.text + at))
        at += STRIDE_BYTES;
    struct span rest = {ahead.text + at, ahead.length - at};
    do
        span_take_field(&rest, '\n');
    while (span_starts(rest, "\t"));
    return rest.length ? span_between(ahead.text, rest.text) : (struct span){0};
}

/* A memo's numbers are the frames, and then how many lines they stand for. */
static void remember(struct perf_callers *callers, const struct source *source, struct frame_list *stack)
{
    if (frame_list_add(stack, (uint32_t)(source_line_number(source) - callers->first_line), NULL)) {
        memo_add(callers->known, stack->frames + callers->first_depth, stack->depth - callers->first_depth);
        stack->depth--;
    }
    callers->end = NULL;
}

bool perf_callers_advance(struct perf_callers *callers, struct source *source, struct frame_list *stack,
                          bool is_first, GError **error)
{
    /* The run lies within what has been read already, so it does not move until it has been passed. */
    struct span ahead = source_peek(source, 0);
    if (callers->end == ahead.text)
        remember(callers, source, stack);
    if (!is_first)
        return true;
    struct span lines = indented_lines(ahead);
    size_t count;
    const uint32_t *known = lines.length ? memo_find(callers->known, lines, &count) : NULL;
    callers->end = lines.length && !known ? span_end(lines) : NULL;
    callers->first_depth = stack->depth;
    callers->first_line = source_line_number(source);
    while (!known && lines.length)
        memo_prefetch(callers->known_frames, perf_after_address(span_take_field(&lines, '\n')));
    if (!known)
        return true;
    source_consume(source, lines.length, known[count - 1]);
    return frame_list_append(stack, known, count - 1, error);
}
