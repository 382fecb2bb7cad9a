#include "runtime/interleave.h"

#include <stdbool.h>
#include <stdint.h>

/* A loop that is being entered or left has no frames. It calls at most a small helper then. */
#define MOST_FRAMES_UNDER_IDLE_LOOP 2

/* What remains of one interpreter's list. */
struct frame_list {
    const __u64 *next, *end;
    const __u64 *resumers_end; /* the frames of other stacks lie between `end` and this */
    bool is_complete;
    bool skips_loop;  /* the next one runs none of these frames */
    bool is_unplaced; /* they are in order, but nothing shows which loop runs which */
    bool keeps_rest;  /* any frames outside the outermost run are known to have called its loop */
    size_t loops_left;
};

static bool has_tag(__u64 word, enum interpreter_tag tag)
{
    return word_kind(word) == WORD_INTERPRETER && word_tag(word) == tag;
}

/* An engine has put its frames in their places already, so they count as native. */
static bool is_engines(const __u64 *words, size_t count)
{
    size_t tag = word_kind(words[0]) == WORD_FUNCTION;
    return tag < count && word_kind(words[tag]) == WORD_INTERPRETER &&
           is_engine(word_interpreter(words[tag]));
}

size_t interleave_count_native(const __u64 *words, size_t count)
{
    size_t i = 0;
    while (i < count && (is_engines(words + i, count - i) ||
                         (word_kind(words[i]) != WORD_FUNCTION &&
                          (word_kind(words[i]) != WORD_INTERPRETER || has_tag(words[i], TAG_LOOP) ||
                           has_tag(words[i], TAG_BUILTIN_CALL)))))
        i++;
    return i;
}

static bool lies_below(__u64 word, __u64 other)
{
    return (word - other) >> (TAG_VALUE_BITS - 1) & 1;
}

/* A WORD_FUNCTION belongs to the interpreter of the word after it. */
static struct frame_list find_list(const __u64 *words, size_t count, enum interpreter interpreter)
{
    struct frame_list list = {.next = words, .end = words};
    for (size_t i = 0; i < count; i++) {
        if (word_kind(words[i]) != WORD_INTERPRETER || word_interpreter(words[i]) != interpreter)
            continue;
        if (list.next == list.end)
            list.next = words + i - (i > 0 && word_kind(words[i - 1]) == WORD_FUNCTION);
        list.end = words + i + 1;
        list.is_complete = has_tag(words[i], TAG_END);
    }
    list.resumers_end = list.end;
    for (const __u64 *word = list.next; word < list.end; word++) {
        if (has_tag(*word, TAG_OTHER_STACK)) {
            list.end = word;
            list.is_complete = true;
        }
    }
    return list;
}

static size_t count_tags(const struct frame_list *list, enum interpreter_tag tag)
{
    size_t count = 0;
    for (const __u64 *word = list->next; word < list->end; word++)
        count += has_tag(*word, tag);
    return count;
}

static bool anchors_ascend(const struct frame_list *list)
{
    const __u64 *last = NULL;
    for (const __u64 *word = list->next; word < list->end; word++) {
        if (!has_tag(*word, TAG_ANCHOR))
            continue;
        if (last && !lies_below(*last, *word))
            return false;
        last = word;
    }
    return true;
}

static bool has_looped_frames(const struct frame_list *list)
{
    return count_tags(list, TAG_POSITION) || count_tags(list, TAG_LAST_POSITION);
}

static bool has_frames(const struct frame_list *list)
{
    return has_looped_frames(list) || count_tags(list, TAG_CALLED_BY_C);
}

static const __u64 *find_run_end(const struct frame_list *list)
{
    const __u64 *word = list->next;
    while (word < list->end && !has_tag(*word, TAG_ANCHOR) && !has_tag(*word, TAG_LAST_POSITION))
        word++;
    return word;
}

/* How many runs come before the one that the innermost loop is running; SIZE_MAX if that is none of them. */
static size_t count_runs_inside_loop(const struct frame_list *list)
{
    struct frame_list inside = {.next = list->next, .end = list->next};
    while (inside.end < list->end && !has_tag(*inside.end, TAG_LOOPS_FRAME))
        inside.end++;
    return inside.end < list->end ? count_tags(&inside, TAG_LAST_POSITION) : SIZE_MAX;
}

/* Runs less loops, as far as the innermost loop explains that: 1 if the first run's loop has yet to be called
 * or has returned, and -1 if the innermost loop has no run. What is known of that loop goes before the
 * totals, since one further out may have no run either. A loop that is beginning still has its caller's
 * registers. */
static ptrdiff_t expect_excess(const struct frame_list *list, enum loop_state state, ptrdiff_t excess,
                               bool is_leaf)
{
    if (state == LOOP_UNKNOWN)
        return CLAMP(excess, -1, 1);
    if (state == LOOP_FINISHED)
        return -1;
    size_t inside = is_leaf ? 0 : count_runs_inside_loop(list);
    return inside <= 1 ? (ptrdiff_t)inside : PTRDIFF_MAX;
}

/* Runs that have no anchors are matched by counting. Only the totals show whether the innermost loop has one,
 * so both must be known. A list that may hold another thread's frames is given up. */
static void match_with_loops(struct frame_list *list, bool is_whole, size_t frames_under_loop)
{
    size_t counted_runs = count_tags(list, TAG_LAST_POSITION);
    bool has_anchors = count_tags(list, TAG_ANCHOR);
    bool can_count = is_whole && list->is_complete && !has_anchors;
    ptrdiff_t excess = (ptrdiff_t)counted_runs - (ptrdiff_t)list->loops_left;
    ptrdiff_t expected = excess < 0 && frames_under_loop <= MOST_FRAMES_UNDER_IDLE_LOOP ? -1 : 0;
    list->keeps_rest = can_count && list->next < list->end && has_tag(*list->next, TAG_LOOP_STATE);
    if (list->keeps_rest) {
        enum loop_state state = (enum loop_state)(*list->next++ & 3);
        expected = expect_excess(list, state, excess, frames_under_loop == 0);
    }
    if (expected == 1 && excess == 1) {
        list->next = find_run_end(list) + 1;
        counted_runs--;
    }
    list->skips_loop = can_count && expected == -1 && excess == -1;
    bool totals_agree = can_count && (counted_runs || list->keeps_rest) && excess == expected;
    list->is_unplaced = !has_anchors && !totals_agree && has_frames(list);
    if (!anchors_ascend(list) || (is_whole && counted_runs > list->loops_left))
        *list = (struct frame_list){.loops_left = list->loops_left};
}

static void take_frames(struct frame_list *list, const __u64 *until, GArray *joined)
{
    for (; list->next < until; list->next++) {
        if (word_kind(*list->next) == WORD_FUNCTION && list->next + 1 < until)
            g_array_append_vals(joined, list->next++, 2);
    }
}

static void append_tag(GArray *joined, enum interpreter interpreter, enum interpreter_tag tag)
{
    __u64 word = word_tagged(interpreter, tag, 0);
    if (!joined->len || g_array_index(joined, __u64, joined->len - 1) != word)
        g_array_append_val(joined, word);
}

static bool is_anchored_below(const struct frame_list *list, const __u64 *run_end, __u64 loop)
{
    return run_end < list->end && has_tag(*run_end, TAG_ANCHOR) && lies_below(*run_end, loop);
}

/* Of the runs that are anchored below a loop's end, only the last is its own. */
static void skip_strange_runs(struct frame_list *list, __u64 loop, GArray *joined)
{
    for (const __u64 *run_end; is_anchored_below(list, run_end = find_run_end(list), loop);) {
        struct frame_list rest = {.next = run_end + 1, .end = list->end};
        if (!is_anchored_below(&rest, find_run_end(&rest), loop))
            return;
        if (run_end > list->next)
            append_tag(joined, word_interpreter(loop), TAG_OWN_MISSING);
        list->next = rest.next;
    }
}

/* False if the loop's frames are not all there. */
static bool take_run(struct frame_list *list, __u64 loop, bool may_be_idle, GArray *joined)
{
    if (list->skips_loop) {
        list->skips_loop = false;
        return true;
    }
    skip_strange_runs(list, loop, joined);
    const __u64 *run_end = find_run_end(list);
    if (run_end == list->end) {
        if (!list->is_complete)
            take_frames(list, list->end, joined);
        return may_be_idle && list->is_complete;
    }
    if (has_tag(*run_end, TAG_ANCHOR) && !lies_below(*run_end, loop))
        return may_be_idle;
    take_frames(list, run_end + 1, joined);
    return true;
}

/* Puts all the frames in the place of the first loop, which `words` begin with. The native frames that lie
 * somewhere among them are left out. Returns how many words that has used up. */
static size_t take_unplaced(struct frame_list *list, const __u64 *words, size_t count, bool is_whole,
                            GArray *joined)
{
    enum interpreter interpreter = word_interpreter(words[0]);
    take_frames(list, list->end, joined);
    size_t used = 0;
    for (; used < count && (list->loops_left || !is_whole); used++) {
        if (has_tag(words[used], TAG_LOOP) && word_interpreter(words[used]) == interpreter)
            list->loops_left--;
        else if (!has_tag(words[used], TAG_BUILTIN_CALL))
            append_tag(joined, interpreter, TAG_NATIVE_MISSING);
    }
    if (is_whole || !list->is_complete)
        append_tag(joined, interpreter, TAG_OWN_MISSING);
    return used;
}

/* `words` begin with a TAG_BUILTIN_CALL. Those up to the next loop are matched from the outside, since the
 * innermost may not have made its call yet. */
static void take_builtin(struct frame_list *list, const __u64 *words, size_t count, GArray *joined)
{
    size_t calls = 0, builtins = 0;
    for (size_t i = 0; i < count && !has_tag(words[i], TAG_LOOP); i++)
        calls += words[i] == words[0];
    while (2 * builtins + 1 < (size_t)(list->end - list->next) &&
           has_tag(list->next[2 * builtins + 1], TAG_CALLED_BY_C))
        builtins++;
    if (builtins >= calls && !list->skips_loop && !list->is_unplaced)
        take_frames(list, list->next + 2 * (builtins - calls + 1), joined);
}

static bool has_builtin_call(const __u64 *words, size_t count, enum interpreter interpreter)
{
    while (count && words[count - 1] != word_tagged(interpreter, TAG_BUILTIN_CALL, 0))
        count--;
    return count != 0;
}

static void take_resumers(struct frame_list *list, enum interpreter interpreter, GArray *joined)
{
    if (list->resumers_end == list->end)
        return;
    list->next = list->end;
    take_frames(list, list->resumers_end, joined);
    if (!has_tag(list->resumers_end[-1], TAG_END))
        append_tag(joined, interpreter, TAG_OWN_MISSING);
}

void interleave(const __u64 *words, size_t count, enum walk_end end, GArray *joined)
{
    size_t native_count = interleave_count_native(words, count), first_loop = native_count;
    struct frame_list lists[INTERPRETERS];
    for (enum interpreter interpreter = 0; interpreter < INTERPRETERS; interpreter++)
        lists[interpreter] = find_list(words + native_count, count - native_count, interpreter);
    for (size_t i = native_count; i-- > 0;) {
        if (has_tag(words[i], TAG_LOOP) && word_interpreter(words[i]) < INTERPRETERS) {
            lists[word_interpreter(words[i])].loops_left++;
            first_loop = i;
        }
    }
    size_t idle_loop =
        first_loop < native_count && first_loop <= MOST_FRAMES_UNDER_IDLE_LOOP ? first_loop : count;
    for (enum interpreter interpreter = 0; interpreter < INTERPRETERS; interpreter++) {
        bool is_innermost = first_loop < native_count && word_interpreter(words[first_loop]) == interpreter;
        match_with_loops(&lists[interpreter], end == WALK_WHOLE, is_innermost ? first_loop : SIZE_MAX);
    }

    for (size_t i = 0; i < native_count; i++) {
        enum interpreter interpreter = word_interpreter(words[i]);
        if (word_kind(words[i]) != WORD_INTERPRETER || is_engine(interpreter)) {
            g_array_append_val(joined, words[i]);
        } else if (interpreter < INTERPRETERS && has_tag(words[i], TAG_BUILTIN_CALL)) {
            take_builtin(&lists[interpreter], words + i, native_count - i, joined);
        } else if (interpreter < INTERPRETERS && lists[interpreter].is_unplaced) {
            i += take_unplaced(&lists[interpreter], words + i, native_count - i, end == WALK_WHOLE, joined) -
                 1;
        } else if (interpreter < INTERPRETERS) {
            struct frame_list *list = &lists[interpreter];
            bool is_all = take_run(list, words[i], i == idle_loop, joined);
            list->loops_left -= is_all;
            if (!list->loops_left && list->keeps_rest &&
                (has_looped_frames(list) || !has_builtin_call(words + i, native_count - i, interpreter)))
                take_frames(list, list->end, joined);
            /* Outside the last loop of a whole stack there is no place for the rest. */
            if (!is_all || (!list->loops_left && end == WALK_WHOLE && has_looped_frames(list)))
                append_tag(joined, interpreter, TAG_OWN_MISSING);
            if (!is_all && end == WALK_TRUNCATED)
                return;
        }
    }
    for (enum interpreter interpreter = 0; interpreter < INTERPRETERS && end != WALK_TRUNCATED;
         interpreter++) {
        struct frame_list *list = &lists[interpreter];
        if (end != WALK_WHOLE && has_frames(list)) {
            append_tag(joined, interpreter, TAG_NATIVE_MISSING);
            take_frames(list, list->end, joined);
        }
        take_resumers(list, interpreter, joined);
    }
}
