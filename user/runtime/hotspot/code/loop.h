/* Finds the safepoint poll of the loop that an instruction is in. HotSpot records inlining only at polls and
 * calls, and the next record in address order is often that of another loop: a loop's last instructions
 * follow its poll, and C2 lays out the parts of a loop in any order. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LOOP_WINDOW_BYTES = 4096
};

/* A stretch of compiled code, and which of its places have a record. */
struct loop_window {
    size_t size;
    uint8_t code[LOOP_WINDOW_BYTES];
    bool has_record[LOOP_WINDOW_BYTES];
};

/* The poll on the shortest cycle through `place` that passes no other record. False if there is none. */
bool loop_find_poll(const struct loop_window *window, size_t place, size_t *poll);
