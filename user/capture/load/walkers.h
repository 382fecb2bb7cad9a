/* The walkers in the kernel. The events' programs call them through arrays, so each is verified once for a
 * hook and not once for a program, and a runtime's is loaded only when some process needs it. A runtime's
 * walker leaves native frames too, so the native one is loaded only if no other is there at the start. */
#pragma once

#include "base/error.h"
#include "include/runtime/walkers.h"

struct bpf_program;
struct capture_bpf;
struct walkers;

/* `skeleton` is the events', and `types_path` is its kernel types. Both must outlive the result. A
 * thread that loads holds a copy of the kernel's BTF, so with `spares_memory` only the caller's does. */
struct walkers *walkers_create(const struct capture_bpf *skeleton, const char *types_path,
                               bool spares_memory);
void walkers_destroy(struct walkers *walkers);

/* This program takes user stacks, so its hook needs walkers. */
void walkers_serve(struct walkers *walkers, const struct bpf_program *program);

/* The rest is for after the object is loaded, and for one thread at a time. */

/* Begins to load a runtime's walker, unless that has been done. Until it is there, the
 * stacks that need it come to user space, or for a heap walker have their frames marked as missing. */
void walkers_request(struct walkers *walkers, enum walker walker);

/* Before any event counts: finishes what has been requested, and sees that every hook has a walker. */
bool walkers_make_ready(struct walkers *walkers, GError **error);
