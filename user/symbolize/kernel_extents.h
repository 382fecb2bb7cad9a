/* Where the kernel's modules and BPF programs lie now. /proc/kallsyms gives no sizes and is slow to read;
 * this is quick, and tells whether a symbol read earlier still applies to an address. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct kernel_extent {
    uint64_t start;
    uint64_t size;
    uint64_t identity; /* differs when other code is loaded at the same place */
};

/* Of struct kernel_extent. What hearth lacks the privilege to see is left out. */
GArray *kernel_extents_read(const char *modules_path);

/* Of those that hold the address, the one that starts last; or NULL. */
const struct kernel_extent *kernel_extents_find(const GArray *extents, uint64_t address);
