/* Puts a profile together from the programs' tallies: each gets its stack, with the frames that its event
 * adds, and its labels. */
#pragma once

#include "capture/known.h"

struct assembler;

/* The arguments must outlive the result, which must not outlive the namer's present dictionary. */
struct assembler *assembler_create(const struct capture_options *options, const struct choice *choice,
                                   const struct code_view *code, struct known *known,
                                   struct generated *generated, const struct profile *dictionary);
void assembler_destroy(struct assembler *assembler);

void assembler_add(struct assembler *assembler, const struct tally *tally);

/* Takes a RECORD_WAIT, which names the waker for the parts of that wait in earlier windows. Returns how long
 * a wait must now be to be among the longest. */
uint64_t assembler_add_wait(struct assembler *assembler, const struct tally *wait);

/* What was added since the last call belongs to this window. */
void assembler_end_window(struct assembler *assembler, struct window window);

/* The assembler can only be destroyed afterwards. */
struct profile *assembler_finish(struct assembler *assembler);
