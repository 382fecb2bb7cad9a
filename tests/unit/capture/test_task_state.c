/* The kernel's task states, against the letters that it gives them in /proc. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bpf/kernel/task_state.h"

static void states_have_the_kernels_letters(void **state)
{
    (void)state;
    static const struct {
        uint32_t state;
        enum wait_state expected;
    } cases[] = {
        {0x0001, WAIT_INTERRUPTIBLE},
        {0x2001, WAIT_INTERRUPTIBLE}, /* freezable */
        {0x0002, WAIT_UNINTERRUPTIBLE},
        {0x0102, WAIT_UNINTERRUPTIBLE}, /* killable */
        {0x1000, WAIT_UNINTERRUPTIBLE}, /* PREEMPT_RT's locks */
        {0x8000, WAIT_UNINTERRUPTIBLE}, /* frozen */
        {0x0402, WAIT_IDLE},
        {0x0104, WAIT_STOPPED},
        {0x0008, WAIT_STOPPED},
    };
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
        assert_int_equal(classify_state(cases[i].state), cases[i].expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(states_have_the_kernels_letters)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
