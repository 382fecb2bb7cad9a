#include "import/perf/callers.h"

#include "import/perf/line.h"

typedef unsigned char bytes16 __attribute__((vector_size(16)));

static bytes16 load(const char *at)
{
    bytes16 bytes;
    memcpy(&bytes, at, sizeof(bytes));
    return bytes;
}

enum {
    STRIDE_BYTES = 4 * sizeof(bytes16),
    /* A run that goes on beyond what has been read is worth one more read, unless it is huge. */
    LONGEST_AWAITED_RUN_BYTES = 64 << 10,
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
static struct substring indented_lines(struct substring ahead)
{
    if (!substring_starts(ahead, "\t"))
        return (struct substring){ahead.text, 0};
    size_t at = 0;
    while (at + STRIDE_BYTES < ahead.length && !stride_ends_indentation(ahead.text + at))
        at += STRIDE_BYTES;
    struct substring rest = {ahead.text + at, ahead.length - at};
    do
        substring_take_field(&rest, '\n');
    while (substring_starts(rest, "\t"));
    return substring_between(ahead.text, rest.length ? rest.text : ahead.text);
}

static void prefetch_frame(const struct perf_callers *callers, struct substring line)
{
    memo_prefetch(callers->known_frames, memo_key_of(perf_after_address(line)));
}

/* Lists the run that the source is at, and those of the samples after it for as long as they look usual: a
 * blank line, a header, a first frame. */
static void look_ahead(struct perf_callers *callers, struct source *source)
{
    struct substring all = source_peek(source, 0), lines = indented_lines(all);
    if (!lines.length && all.length < LONGEST_AWAITED_RUN_BYTES) {
        all = source_peek(source, all.length + 1);
        lines = indented_lines(all);
    }
    callers->ahead_next = callers->ahead_count = 0;
    for (size_t samples = 1;; samples++) {
        if (lines.length) {
            struct caller_run *run = &callers->ahead[callers->ahead_count++];
            *run = (struct caller_run){source_offset(source) + (size_t)(lines.text - all.text), lines.length,
                                       memo_key_of(lines)};
            memo_prefetch(callers->known_runs, run->key);
        }
        struct substring rest = substring_between(substring_end(lines), substring_end(all));
        if (samples == PERF_RUNS_AHEAD ||
            !(substring_take_prefix(&rest, "\n") || substring_take_prefix(&rest, "\r\n")))
            break;
        substring_take_field(&rest, '\n');
        if (substring_starts(rest, "\t"))
            prefetch_frame(callers, substring_take_field(&rest, '\n'));
        lines = indented_lines(rest);
    }
    for (size_t i = 0; i < callers->ahead_count; i++)
        memo_prefetch_numbers(callers->known_runs, callers->ahead[i].key);
}

/* The run that begins where the source is, or NULL. */
static const struct caller_run *run_here(struct perf_callers *callers, struct source *source)
{
    if (!substring_starts(source_peek(source, 1), "\t"))
        return NULL;
    uint64_t offset = source_offset(source);
    while (callers->ahead_next < callers->ahead_count && callers->ahead[callers->ahead_next].offset < offset)
        callers->ahead_next++;
    if (callers->ahead_next == callers->ahead_count)
        look_ahead(callers, source);
    const struct caller_run *run = &callers->ahead[callers->ahead_next];
    return callers->ahead_count && run->offset == offset ? run : NULL;
}

/* A memo's numbers are the frames, and then how many lines they stand for. */
static void remember(struct perf_callers *callers, const struct source *source, struct frame_list *stack)
{
    if (frame_list_add(stack, (uint32_t)(source_line_number(source) - callers->first_line), NULL)) {
        memo_add(callers->known_runs, stack->frames + callers->first_depth,
                 stack->depth - callers->first_depth);
        stack->depth--;
    }
    callers->end = NULL;
}

bool perf_callers_advance(struct perf_callers *callers, struct source *source, struct frame_list *stack,
                          bool is_first, GError **error)
{
    /* The run lies within what has been read already, so it does not move until it has been passed. */
    if (callers->end == source_peek(source, 0).text)
        remember(callers, source, stack);
    if (!is_first)
        return true;
    callers->end = NULL;
    const struct caller_run *run = run_here(callers, source);
    if (!run)
        return true;
    size_t count;
    const uint32_t *known =
        memo_find_key(callers->known_runs, memo_key_in(run->key, callers->context), &count);
    if (known) {
        source_consume(source, run->length, known[count - 1]);
        return frame_list_append(stack, known, count - 1, error);
    }
    struct substring lines = {source_peek(source, 0).text, run->length};
    callers->end = substring_end(lines);
    callers->first_depth = stack->depth;
    callers->first_line = source_line_number(source);
    while (lines.length)
        prefetch_frame(callers, substring_take_field(&lines, '\n'));
    return true;
}
