/* A description that a step puts together itself, in the form of the record that carries it. */
#pragma once

#include "include/capture_types.h"
#include "include/runtime/interpreter.h"

#define BUILT_ROOM_BYTES 2048

struct built_description {
    struct record_header header;
    struct description description;
    __u8 room[BUILT_ROOM_BYTES];
};
