#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include "runtime/hotspot/code/loop.h"
#include "runtime/hotspot/code/nearby_records.h"

#undef fail
#include <cmocka.h>

/* Two loops, each a poll and a jump back to it, and then a return. */
static void a_loop_keeps_what_follows_its_poll(void **state G_GNUC_UNUSED)
{
#ifdef __aarch64__
    const uint32_t code[] = {0xb940015f, 0x54ffffeb, 0xb940015f, 0x54ffffeb, 0xd65f03c0};
    const size_t jump = 4, second = 8;
#else
    const uint8_t code[] = {0x41, 0x85, 0x02, 0x7c, 0xfb, 0x41, 0x85, 0x02, 0x7c, 0xfb, 0xc3};
    const size_t jump = 3, second = 5;
#endif
    struct loop_window window = {.size = sizeof code};
    memcpy(window.code, code, sizeof code);
    window.has_record[0] = window.has_record[second] = true;

    size_t poll = SIZE_MAX;
    assert_true(loop_find_poll(&window, jump, &poll));
    assert_int_equal(poll, 0);
    assert_true(loop_find_poll(&window, second + jump, &poll));
    assert_int_equal(poll, second);
    assert_false(loop_find_poll(&window, 2 * second, &poll));
}

/* A check, a call with no record, another check, a return; then the calls to which the checks fail, in the
 * other order. The first of those has its record just where the second begins. */
static void the_records_near_a_call_are_the_checks_around_it(void **state G_GNUC_UNUSED)
{
#ifdef __aarch64__
    const uint32_t code[] = {0x540000a3, 0xd63f0100, 0x54000043, 0xd65f03c0,
                             0x94000000, 0x94000000, 0xd4200000};
    const size_t returns_to = 8, second_fails = 20, first_fails = 24;
#else
    const uint8_t code[] = {0x72, 11, 0x41, 0xff, 0xd2, 0x72, 1, 0xc3, 0xe8, 0,
                            0,    0,  0,    0xe8, 0,    0,    0, 0,    0xf4};
    const size_t returns_to = 5, second_fails = 13, first_fails = 18;
#endif
    bool has_record[sizeof code] = {false};
    struct nearby_records near;
    assert_false(nearby_records_find((const uint8_t *)code, has_record, sizeof code, returns_to, &near));
    has_record[first_fails] = has_record[second_fails] = true;
    assert_true(nearby_records_find((const uint8_t *)code, has_record, sizeof code, returns_to, &near));
    assert_int_equal(near.before.count, 1);
    assert_int_equal(near.before.at[0], first_fails);
    assert_int_equal(near.after.count, 1);
    assert_int_equal(near.after.at[0], second_fails);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_keeps_what_follows_its_poll),
        cmocka_unit_test(the_records_near_a_call_are_the_checks_around_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
