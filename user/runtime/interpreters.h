/* How the rest of hearth reaches the runtimes that are interpreters. Nothing is kept for a process: an
 * interpreter is opened once, with its file's unwind table. */
#pragma once

#include "object/unwind_table.h"
#include "runtime/runtime.h"

/* If the file holds an interpreter, marks its loop in the table and returns its layout, for g_free. Otherwise
 * NULL; with an error if it holds one that cannot be read. */
struct interpreter_layout *interpreters_open(struct object_file *object, struct unwind_table *table,
                                             GError **error);

/* Whether a library of that name is likely to hold one. Only its contents decide. */
bool interpreters_may_be_in(const char *path);

/* Fills `codes`, which are zeroed, for the first of the process's interpreters that generates code. False if
 * it has none. */
bool interpreters_describe_jit(const struct runtime_host *host, struct process *process,
                               struct jit_code codes[JIT_CODES]);

/* False unless one of the process's interpreters knows what the thread waits for. */
bool interpreters_find_lock(const struct runtime_host *host, struct process *process,
                            struct lock_sleeper *sleeper);

/* A copy of a description with no room to spare, from the `size` bytes of a record; NULL if it is damaged. */
GBytes *description_pack(const struct description *description, size_t size);
struct described_function description_unpack(GBytes *packed);

/* The frame for the word that follows a WORD_FUNCTION, whose packed description this is; or for a tag that
 * says what is missing. With no description the frame has no name. */
frame_id interpreters_frame(uint64_t word, GBytes *description, const struct numbered_files *files,
                            struct profile *dictionary);

/* Whether a native frame of the interpreter's file, which is not a stack's innermost, says nothing that the
 * interpreter's own frames do not. `has_called_function` if one of those lies further in. */
bool interpreters_gives_way(enum interpreter interpreter, const struct profile *dictionary, frame_id frame,
                            bool has_called_function);

/* `frames` are a native function that the interpreter has called, and all its callers. Gives a marker to put
 * after the first, or NULL. */
const char *interpreters_explain_call(enum interpreter interpreter, const struct profile *dictionary,
                                      const frame_id *frames, size_t count);
