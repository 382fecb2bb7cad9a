/* Stacks are written innermost first. `n` is a native frame and `L8` a loop that ends at 8. A capital that is
 * not L is a function, with a dot if it has a loop to itself. `@8` is an anchor and `$` the end of the list.
 * `=0` is an enum loop_state, and `*` precedes the innermost loop's frame. Another stack's frames follow `|`.
 * `>` marks where C may call a built-in function, and follows one that C has called.
 * In a result, `?` and `!` say that the interpreter's frames, and native ones, are missing. */
#include "tests/unit/checks.h"

#include <stdlib.h>

#include "runtime/interleave.h"

static void append_words(GArray *words, const char *token)
{
    static const char tags[] = {
        [TAG_LOOP] = 'L',        [TAG_ANCHOR] = '@',      [TAG_BUILTIN_CALL] = '>', [TAG_LOOP_STATE] = '=',
        [TAG_LOOPS_FRAME] = '*', [TAG_OTHER_STACK] = '|', [TAG_END] = '$'};
    const char *tag = memchr(tags, *token, sizeof(tags));
    __u64 word = tag ? word_tagged(0, tag - tags, (__u64)strtol(token + 1, NULL, 10))
                     : word_make(*token == 'n' ? WORD_NATIVE : WORD_FUNCTION, (__u64)*token);
    g_array_append_val(words, word);
    if (word_kind(word) == WORD_FUNCTION)
        g_array_append_vals(words,
                            &(__u64){word_tagged(0,
                                                 token[1] == '>' ? TAG_CALLED_BY_C
                                                 : token[1]      ? TAG_LAST_POSITION
                                                                 : TAG_POSITION,
                                                 0)},
                            1);
}

static void check(const char *stack, enum walk_end end, const char *expected)
{
    g_auto(GStrv) tokens = g_strsplit(stack, " ", -1);
    g_autoptr(GArray) words = g_array_new(FALSE, FALSE, sizeof(__u64));
    for (char **token = tokens; *token; token++)
        append_words(words, *token);
    g_autoptr(GArray) joined = g_array_new(FALSE, FALSE, sizeof(__u64));
    interleave((const __u64 *)words->data, words->len, end, joined);
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < joined->len; i++) {
        __u64 word = g_array_index(joined, __u64, i);
        if (word_kind(word) != WORD_INTERPRETER)
            g_string_append_c(text, (char)word);
        else if (word_tag(word) >= TAG_OWN_MISSING)
            g_string_append_c(text, word_tag(word) == TAG_OWN_MISSING ? '?' : '!');
    }
    assert_string_equal(text->str, expected);
}

static void each_run_takes_the_place_of_its_loop(void **state G_GNUC_UNUSED)
{
    check("n L20 n L40 n A B @10 C @30 $", WALK_WHOLE, "nABnCn");
    check("n L20 n L40 n A. B. $", WALK_WHOLE, "nAnBn");
    /* From a signal's stack, places may be below the first. */
    check("n L-40 n L-20 n A @-50 B @-30 $", WALK_WHOLE, "nAnBn");
}

static void a_loop_that_is_being_entered_takes_no_frames_from_its_caller(void **state G_GNUC_UNUSED)
{
    check("L20 n L40 n A @30 $", WALK_WHOLE, "nAn");
    check("L20 n L40 n A. $", WALK_WHOLE, "nAn");
    check("L20 n $", WALK_WHOLE, "n");
}

static void frames_that_were_not_read_are_marked(void **state G_GNUC_UNUSED)
{
    check("L20 n L40 n", WALK_WHOLE, "?n?n");
    check("L20 n L40 n A @10 B", WALK_WHOLE, "AnB?n");
    check("n n n L20 n L40 n A @30 $", WALK_WHOLE, "nnn?nAn");
    check("L20 n L40 n A B", WALK_TRUNCATED, "AB!?");
}

static void frames_that_cannot_be_placed_are_given_up(void **state G_GNUC_UNUSED)
{
    check("L20 n L40 n A. B. C. $", WALK_WHOLE, "?n?n");
    check("L20 n L40 n A @30 B @10 $", WALK_WHOLE, "?n?n");
    check("L20 n A @10 B @30 $", WALK_WHOLE, "A?n");
    check("L20 n L40 n A. B. C.", WALK_WHOLE, "?n?n");
    check("n L20 n A @-900 B @10 $", WALK_WHOLE, "n?Bn");
}

/* In each of these the first loop may be one that is being entered, and A then lies outside the `n`. */
static void no_native_frame_is_put_among_runs_whose_totals_are_not_known(void **state G_GNUC_UNUSED)
{
    check("L20 n L40 n A. B. $", WALK_INCOMPLETE, "AB!");
    check("L20 n L40 n A. B.", WALK_TRUNCATED, "AB!?");
    check("n L20 n L40 n A.", WALK_WHOLE, "nA!?n");
    check("L20 n L40 L60 n A. $", WALK_WHOLE, "A!?n");
    check("n n n L20 n L40 n A. $", WALK_WHOLE, "nnnA!?n");
    check("L20 n L40 n A B", WALK_WHOLE, "AB!?n");
    check("L20 L40 n A.", WALK_WHOLE, "A?n");
}

static void callers_outlast_a_native_walk_that_stops(void **state G_GNUC_UNUSED)
{
    check("n A B @10 $", WALK_INCOMPLETE, "n!AB");
    check("L20 n A @10 B @30 $", WALK_INCOMPLETE, "An!B");
}

static void a_list_may_say_whether_the_innermost_loop_is_busy(void **state G_GNUC_UNUSED)
{
    check("n n n L20 n L40 n =0 A. $", WALK_WHOLE, "nnnnAn");
    check("L20 n L40 n =1 * A. $", WALK_WHOLE, "A!?n");
    check("n L40 n =0 A. B C. $", WALK_WHOLE, "nBCn");
    check("n L40 n =0 A. B. C. $", WALK_WHOLE, "n?n");
    check("n L40 n =1 * A. B. $", WALK_WHOLE, "n?n");
    /* Built-in functions have called the outermost loop. */
    check("n L40 n =0 A. B C $", WALK_WHOLE, "nABCn");
    check("L40 n =0 B C $", WALK_WHOLE, "BCn");
    check("L40 n > n =0 A. B> $", WALK_WHOLE, "AnBn");
    check("L40 n =0 A. B> $", WALK_WHOLE, "ABn");
    check("n L40 n A. B C $", WALK_WHOLE, "nA?n");
}

static void the_totals_may_differ_only_as_the_innermost_loop_explains(void **state G_GNUC_UNUSED)
{
    check("n L20 n L40 n =1 A * B. C. $", WALK_WHOLE, "nABnCn");
    check("n L40 n =1 A. * B. $", WALK_WHOLE, "nBn");
    check("L20 n L40 n =1 A. * B. $", WALK_WHOLE, "AnBn");
    check("n L20 n L40 n =2 A. $", WALK_WHOLE, "nnAn");
    /* The middle loop has finished, and A is a destructor. In the second, A's own loop has yet to be called.
     */
    check("n L20 n L40 n L60 n =1 * A. B. $", WALK_WHOLE, "nAB!?n");
    check("n L20 n L40 n L60 n =1 A. * B. C. $", WALK_WHOLE, "nABC!?n");
    check("n L20 n L40 n =2 A. B. $", WALK_WHOLE, "nAB!?n");
    /* A generator is the current frame before it is linked to its caller. */
    check("n L40 n =1 A. $", WALK_WHOLE, "nA?n");
}

static void those_that_resumed_a_coroutine_lie_outside_its_stack(void **state G_GNUC_UNUSED)
{
    check("L20 n A. | B C. $", WALK_WHOLE, "AnBC");
    check("L20 n A. | B", WALK_WHOLE, "AnB?");
    check("n A. | B. $", WALK_INCOMPLETE, "n!AB");
}

static void a_builtin_that_c_has_called_lies_under_that_call(void **state G_GNUC_UNUSED)
{
    check("n > n n L20 n A> B C. $", WALK_WHOLE, "nAnnBCn");
    check("> n n > n L20 n A> B. $", WALK_WHOLE, "nnAnBn");
    check("L20 n > n L40 n > n A. B> C. D> $", WALK_WHOLE, "AnBnCnDn");
    check("n L20 n A> B. $", WALK_WHOLE, "nABn");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_run_takes_the_place_of_its_loop),
        cmocka_unit_test(a_loop_that_is_being_entered_takes_no_frames_from_its_caller),
        cmocka_unit_test(frames_that_were_not_read_are_marked),
        cmocka_unit_test(frames_that_cannot_be_placed_are_given_up),
        cmocka_unit_test(no_native_frame_is_put_among_runs_whose_totals_are_not_known),
        cmocka_unit_test(callers_outlast_a_native_walk_that_stops),
        cmocka_unit_test(a_builtin_that_c_has_called_lies_under_that_call),
        cmocka_unit_test(a_list_may_say_whether_the_innermost_loop_is_busy),
        cmocka_unit_test(the_totals_may_differ_only_as_the_innermost_loop_explains),
        cmocka_unit_test(those_that_resumed_a_coroutine_lie_outside_its_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
