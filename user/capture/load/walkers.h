/* The walkers in the kernel. The events' programs call them through arrays, so each is verified once for a
 * hook and not once for a program, and a runtime's is loaded only when some process needs it. */
#pragma once

#include "base/error.h"
#include "include/runtime/walkers.h"

struct bpf_object;
struct bpf_program;
struct walkers;

/* `object` is open and not yet loaded, and `types_path` is its kernel types. Both must outlive the result. */
struct walkers *walkers_create(struct bpf_object *object, const char *types_path);
void walkers_destroy(struct walkers *walkers);

/* Before the object is loaded: this program takes user stacks, so the native walker is loaded for its hook.
 */
void walkers_serve(struct walkers *walkers, const struct bpf_program *program);

/* The rest is for after it is loaded. */
bool walkers_install_native(const struct walkers *walkers, GError **error);

/* Begins to load a runtime's walker on a thread of its own, unless that has been done. Until it is there, the
 * stacks that need it come to user space. */
void walkers_request(struct walkers *walkers, enum walker walker);
void walkers_wait(struct walkers *walkers);
