/* Frames for addresses in the kernel, its modules and BPF programs, from /proc/kallsyms. */
#pragma once

#include "profile/profile.h"

struct kernel_symbols;

/* Reads nothing until the first address is asked for. */
struct kernel_symbols *kernel_symbols_create(GError **error);
/* The same over files in the formats of /proc/kallsyms and /proc/modules. */
struct kernel_symbols *kernel_symbols_create_from(const char *kallsyms_path, const char *modules_path);
void kernel_symbols_destroy(struct kernel_symbols *symbols);
DEFINE_AUTO(kernel_symbols, kernel_symbols_destroy)

/* For a return address, pass it less one. An address outside the kernel's image may be in code that was
 * loaded later, so it makes the list be read again, at a limited rate. With no name the frame is "[kernel]",
 * and FRAME_UNNAMED. */
frame_id symbolize_kernel(struct kernel_symbols *symbols, struct profile *profile, uint64_t address);
