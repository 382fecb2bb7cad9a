/* Where in its program a stack is, and what its frames tell. Each frame and stack is read once. */
#pragma once

#include "profile/analysis/explain/signs.h"
#include "profile/analysis/own_code.h"
#include "profile/model/lock_wait.h"

struct place {
    string_id frame;  /* the innermost of the application's own that does more than wait or lock; or 0 */
    string_id helper; /* the one that it called for that, or 0 */
    uint32_t signs;   /* enum sign, of all frames */
    uint8_t owner;    /* enum code_owner of `frame` */
    uint16_t words;   /* enum word_sign, of `frame` and of the helpers within it */
    uint16_t callers_words;
    bool is_in_request; /* by the words of `frame` or of a caller */
};

struct places;

/* The profile must not change while this lives. */
struct places *places_create(const struct profile *profile);
void places_destroy(struct places *places);

/* Of the frames before any "--". */
const struct place *place_of_stack(struct places *places, stack_id stack);
struct place place_of_frames(struct places *places, struct frame_span frames);
/* The application's own frame that called the one of that name, or 0. */
string_id places_caller(struct places *places, struct frame_span frames, string_id name);

/* The frames before any "--". */
struct frame_span places_frames(const struct places *places, stack_id stack);
bool places_stack_has(const struct places *places, stack_id stack, string_id name);
/* Whether a rule of --hide-idle knows it for a wait for work. */
bool places_is_idle(struct places *places, stack_id stack);
