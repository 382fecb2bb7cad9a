/* Puts a profile together from the programs' tallies: each gets its stack, with the frames that its event
 * adds, and its labels. */
#pragma once

#include "capture/stacks/known.h"

struct assembler;

/* The arguments must outlive the result, which must not outlive the namer's present dictionary. */
struct assembler *assembler_create(const struct capture_options *options, const struct choice *choice,
                                   const struct code_view *code, struct known *known,
                                   struct generated *generated, const struct profile *dictionary);
void assembler_destroy(struct assembler *assembler);

void assembler_add(struct assembler *assembler, const struct tally *tally);
/* Counts as lost what has a sample, but not its time or its bytes. */
void assembler_add_unmeasured(struct assembler *assembler, enum event_code event, enum stack_id cause,
                              uint64_t count);
void assembler_add_unsent_waits(struct assembler *assembler, uint64_t count);

/* Takes a RECORD_WAIT, which names the waker for the parts of that wait in earlier windows. Returns how long
 * a wait must now be to be among the longest of all. */
uint64_t assembler_add_wait(struct assembler *assembler, const struct tally *wait);

/* What was added since the last call belongs to this window. */
void assembler_end_window(struct assembler *assembler, struct window window);

/* The assembler can only be destroyed afterwards. */
struct profile *assembler_finish(struct assembler *assembler);
