/* The names by which idle.c judges a wait. Each list ends with NULL, and `*` in a name matches any text.
 */
#pragma once

/* Functions that do nothing but wait for the next piece of work, whatever native code they use for it. */
extern const char *const idle_fetchers[];

/* Main loops, which wait for work and also run it. A wait is theirs only if nothing but `idle_mechanisms`
 * stands inside them. An entry may be a chain of direct calls, `caller;callee`, in which `?` is any one frame
 * or none: a static function, which a stripped build does not name and another build may inline. */
extern const char *const idle_loops[];

/* Frames that only carry out a wait, and so say nothing of its reason. */
extern const char *const idle_mechanisms[];

/* Frames in which a thread is held up, or runs a task, even if one of the above called them. */
extern const char *const idle_exceptions[];
