#include "capture/events/wait_states.h"

#include <string.h>

#include "include/capture_types.h"

static const struct {
    const char *name;
    const char *letter; /* as ps shows it */
} wait_states[WAIT_STATES] = {
    [WAIT_INTERRUPTIBLE] = {"interruptible", "S"},
    [WAIT_UNINTERRUPTIBLE] = {"uninterruptible", "D"},
    [WAIT_IDLE] = {"idle", "I"},
    [WAIT_STOPPED] = {"stopped", "T"},
};

bool wait_states_parse(const char *text, uint32_t *states, GError **error)
{
    g_auto(GStrv) words = g_strsplit(text ? text : "", ",", -1);
    *states = words[0] ? 0 : (1U << WAIT_STATES) - 1;
    for (char **word = words; *word; word++) {
        unsigned state = 0;
        while (state < WAIT_STATES && strcmp(*word, wait_states[state].name) != 0 &&
               strcmp(*word, wait_states[state].letter) != 0)
            state++;
        if (state == WAIT_STATES)
            return fail_usage(error,
                              "'%s' is not a state; the states are interruptible (S), uninterruptible (D), "
                              "idle (I) and stopped (T)",
                              *word);
        *states |= 1U << state;
    }
    return true;
}

const char *wait_state_name(uint64_t state)
{
    return state < WAIT_STATES ? wait_states[state].name : NULL;
}
