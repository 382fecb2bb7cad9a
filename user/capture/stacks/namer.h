/* From the words of a stack to frames in a dictionary, which is a profile that holds nothing else. */
#pragma once

#include "capture/stacks/user_walk.h"
#include "symbolize/kernel.h"

struct namer;

/* Takes over `kernel`. The pool is charged for the dictionary. */
struct namer *namer_create(const struct code_view *code, struct kernel_symbols *kernel,
                           struct memory_pool *pool);
void namer_destroy(struct namer *namer);

struct profile *namer_dictionary(const struct namer *namer);
/* For when the caller has added to it. */
void namer_charge_dictionary(struct namer *namer);
/* Begins an empty dictionary, and gives up the old one. */
struct profile *namer_replace_dictionary(struct namer *namer);

/* Both append frames, innermost first. A stack that is not whole ends with the marker that says so. The
 * first is false if a file or memory could not be read, so that another try may give more names. It stops
 * short if the pool passes its limit, and the frames are then of no use. */
bool namer_user_stack(struct namer *namer, struct process *process, int64_t time_ns,
                      struct walked_stack stack, const struct descriptions *descriptions, GArray *frames);
void namer_kernel_stack(struct namer *namer, const __u64 *addresses, size_t depth, GArray *frames);
