/* Frames for addresses in the kernel, its modules and BPF programs. The kernel itself is asked for each,
 * which costs far less than reading /proc/kallsyms, and follows code that is loaded later. */
#pragma once

#include "profile/model/profile.h"

/* What printk's %pS makes of an address, as "name+0x1f/0x40 [module]"; or NULL. Valid until the next call. */
typedef const char *kernel_describer(uint64_t address, void *data);

struct kernel_symbols;

struct kernel_symbols *kernel_symbols_create(kernel_describer *describe, void *data);
void kernel_symbols_destroy(struct kernel_symbols *symbols);
DEFINE_AUTO(kernel_symbols, kernel_symbols_destroy)

/* For a return address, pass it less one. With no name the frame is "[kernel]", and FRAME_UNNAMED. `lasting`
 * says that the address is in the kernel's image, and so will never have another name. */
frame_id symbolize_kernel(struct kernel_symbols *symbols, struct profile *profile, uint64_t address,
                          bool *lasting);
